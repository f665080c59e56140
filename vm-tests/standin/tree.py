"""The stand-in's /usr, from Debian's packages. No package script runs, so any host builds any guest."""

import lzma
import shutil
from pathlib import Path

from scripts.packages import debian_archive, run

FILES = Path(__file__).parent / "files"

PACKAGES = """
    base-files bash coreutils diffutils findutils grep sed mawk gzip tar hostname libc-bin ncurses-base
    netbase util-linux mount passwd login.defs sudo procps kmod busybox-static systemd systemd-sysv
    systemd-container systemd-cryptsetup systemd-boot-efi udev dbus libcryptsetup12 cryptsetup-bin dmsetup
    openssh-server ignition gpg gpg-agent gpgv curl jq iproute2 iptables conntrack socat ethtool libseccomp2
    containerd runc
""".split()  # noqa: SIM905
FIRMWARE_PACKAGE = {"amd64": "ovmf", "arm64": "qemu-efi-aarch64"}

# Left out so that an emulated boot takes seconds. Globs below /usr.
DROPPED = """
    share/doc share/man share/locale share/info share/OVMF share/ovmf share/AAVMF share/qemu-efi-aarch64
    lib/udev/hwdb.d lib/systemd/catalog lib/systemd/network/[78]*
    lib/systemd/system-preset/90-systemd.preset lib/systemd/system-generators/systemd-[!f]*
    lib/systemd/user* lib/systemd/system/ssh* lib/systemd/system/containerd.service
    lib/systemd/system/timers.target.wants/* lib/systemd/system/multi-user.target.wants/getty.target
    lib/systemd/system/multi-user.target.wants/*logind* lib/systemd/system/*.wants/*pcr*
    lib/systemd/system/*.wants/*tpm2* lib/systemd/system/*.wants/*machines*
    lib/systemd/system/sysinit.target.wants/ldconfig.service
    lib/systemd/system/sysinit.target.wants/*binfmt* lib/systemd/system/sysinit.target.wants/*firstboot*
    lib/systemd/system/sysinit.target.wants/*hwdb* lib/systemd/system/sysinit.target.wants/*catalog*
    lib/systemd/system/sysinit.target.wants/*.mount lib/systemd/system/sysinit.target.wants/*hibernate*
    lib/systemd/system/sysinit.target.wants/*random-seed* lib/udev/rules.d/7[0-5]* lib/udev/rules.d/78*
    lib/udev/rules.d/80-d[er]* lib/udev/rules.d/60-[acdefis]* lib/tmpfiles.d/debian.conf lib/tmpfiles.d/20-*
    lib/tmpfiles.d/x11.conf lib/modules/*/kernel/arch/*/kvm lib/modules/*/kernel/drivers/infiniband
    lib/modules/*/kernel/drivers/scsi lib/modules/*/kernel/drivers/net/ethernet lib/modules/*/kernel/fs/nfs*
    lib/modules/*/kernel/fs/smb lib/modules/*/kernel/fs/btrfs lib/modules/*/kernel/fs/xfs
    lib/modules/*/kernel/fs/ceph bin/containerd-shim bin/containerd-shim-runc-v1 bin/containerd-stress
""".split()  # noqa: SIM905

EMPTY_FOLDERS = """
    boot dev etc/systemd/system home/core mnt oem opt proc root run sys tmp usr var/log/journal
""".split()  # noqa: SIM905

LINKS = {
    "sbin": "bin",
    "bin/sh": "bash",
    "bin/awk": "mawk",
    "bin/which": "which.debianutils",
    **{
        f"bin/{tool}tables{job}": "xtables-nft-multi"
        for tool in ("ip", "ip6")
        for job in ("", "-save", "-restore")
    },
    **{
        f"lib64/{name}": f"../lib/{name}" for name in ("systemd", "udev", "modprobe.d", "sysctl.d", "modules")
    },
    "share/oem": "../../oem",
    "libexec/kubernetes/kubelet-plugins/volume/exec": "/var/kubernetes/kubelet-plugins/volume/exec",
    "lib/systemd/system/multi-user.target.wants/sshd.service": "../sshd.service",
    "lib/systemd/system/sysinit.target.wants/ensure-sysext.service": "../ensure-sysext.service",
}


def link(path, target):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    path.symlink_to(target)


def squash(folder, image):
    # LZ4 is the cheapest to read under emulation.
    run("mksquashfs", folder, image, "-comp", "lz4", "-all-root", "-no-xattrs", "-noappend", "-quiet")


def unpack_debian(debian_arch, packages, root):
    """Download `packages` of Debian 13 with their dependencies and unpack them in `root`."""
    run(
        "mmdebstrap", "--mode=chrootless", "--variant=extract", "--skip=check/qemu,check/chrootless",
        f"--architectures={debian_arch}", f"--include={','.join(packages)}", "trixie", root,
        *filter(None, [debian_archive()]),  # else mmdebstrap's own default
    )  # fmt: skip


def make_usr(root):
    """Rework `root/usr` in place. It then also holds the root file system that the first boot copies out."""
    usr = root / "usr"
    _fold_sbin_into_bin(usr)
    for pattern in DROPPED:
        for path in list(usr.glob(pattern)):
            shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()
    _copy_files("usr", usr)
    for path, target in LINKS.items():
        link(usr / path, target)
    (usr / "bin/setfiles").chmod(0o755)
    (usr / "bin/sudo").chmod(0o4755)
    _index_modules(root)
    _pack_builtin_extensions(root)
    _make_first_root(root, usr / "share/standin/root")


def _copy_files(name, target):
    """Content only: the modes in a checkout depend on its owner's umask."""
    for path in (FILES / name).rglob("*"):
        if path.is_file():
            copy = target / path.relative_to(FILES / name)
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(path.read_bytes())
    return target


def _fold_sbin_into_bin(usr):
    for program in (usr / "sbin").iterdir():
        twin = usr / "bin" / program.name
        if twin.is_symlink() or not twin.exists():
            program.replace(twin)
    shutil.rmtree(usr / "sbin")


def _index_modules(root):
    (modules,) = (root / "usr/lib/modules").iterdir()
    for packed in list(modules.rglob("*.ko.xz")):
        packed.with_suffix("").write_bytes(lzma.decompress(packed.read_bytes()))
        packed.unlink()
    run("depmod", "--basedir", root, modules.name)


def _pack_builtin_extensions(root):
    trees, images = root / "extensions", root / "usr/share/flatcar/sysext"
    images.mkdir(parents=True)
    containerd = _copy_files("containerd-flatcar", trees / "containerd-flatcar") / "usr"
    (containerd / "bin").mkdir()
    for program in ("containerd", "containerd-shim-runc-v2", "ctr", "runc"):
        (root / "usr/bin" / program).rename(containerd / "bin" / program)
    link(
        containerd / "lib/systemd/system/multi-user.target.wants/containerd.service", "../containerd.service"
    )
    for name in ("containerd-flatcar", "docker-flatcar", "oem-qemu"):
        release = trees / name / f"usr/lib/extension-release.d/extension-release.{name}"
        release.parent.mkdir(parents=True)
        release.write_text("ID=flatcar\nSYSEXT_LEVEL=1.0\n")
        squash(trees / name, images / f"{name}.raw")


def _make_first_root(debian, root):
    _copy_files("root", root)
    for folder in EMPTY_FOLDERS:
        (root / folder).mkdir(parents=True)
    for name in ("bin", "sbin", "lib", "lib64"):
        link(root / name, f"usr/{name}")
    link(root / "etc/os-release", "../usr/lib/os-release")
    link(root / "etc/mtab", "../proc/self/mounts")
    for name in ("containerd-flatcar", "docker-flatcar"):
        link(root / f"etc/extensions/{name}.raw", f"/usr/share/flatcar/sysext/{name}.raw")
    for name in ("login.defs", "protocols", "services"):
        shutil.copy(debian / "etc" / name, root / "etc")
    for config in (debian / "boot").glob("config-*"):  # kubeadm's preflight reads it
        shutil.copy(config, root / "boot")
    (root / "etc/sudoers").chmod(0o440)
    (root / "etc/shadow").chmod(0o600)
    run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "", "-f", root / "etc/ssh/ssh_host_ed25519_key")
