"""The stand-in's disk: an EFI partition with the kernel, a read-only /usr and an empty root."""

import shutil
import stat
import struct

from scripts.packages import run

from .tree import FILES, squash

MIB = 1 << 20
ESP_SIZE, ROOT_SIZE = 64 * MIB, 8192 * MIB
EFI_NAME = {"amd64": "x64", "arm64": "aa64"}
CONSOLE = {"amd64": "ttyS0", "arm64": "ttyAMA0"}
# Hardening and self-tests cost an emulated guest seconds and protect nothing here. With random addresses,
# QEMU would translate each library again for every process.
KERNEL_OPTIONS = (
    "rw quiet systemd.show_status=1 net.ifnames=0 mitigations=off cryptomgr.notests no_timer_check "
    "norandmaps init_on_alloc=0"
)


def write_disk(root, debian_arch, image):
    """Write the qcow2 `image` from the reworked tree in `root`, which also takes the scratch files."""
    usr, esp, raw = root / "usr.squashfs", root / "esp.fat", root / "disk.raw"
    squash(root / "usr", usr)
    _write_esp(root, debian_arch, esp)
    usr_start, usr_size = MIB + ESP_SIZE, -(-usr.stat().st_size // MIB) * MIB
    root_start = usr_start + usr_size
    with raw.open("wb") as disk:
        disk.write(_mbr([(0xEF, MIB, ESP_SIZE), (0x83, usr_start, usr_size), (0x83, root_start, ROOT_SIZE)]))
        for start, part in ((MIB, esp), (usr_start, usr)):
            disk.seek(start)
            with part.open("rb") as source:
                shutil.copyfileobj(source, disk)
        disk.truncate(root_start + ROOT_SIZE)
    options = f"offset={root_start},lazy_itable_init=1,lazy_journal_init=1,nodiscard,root_owner=0:0"
    run("mke2fs", "-q", "-F", "-t", "ext4", "-L", "ROOT", "-E", options, raw, f"{ROOT_SIZE // 1024}k")
    run("qemu-img", "convert", "-f", "raw", "-O", "qcow2", raw, image)


def _mbr(partitions):
    table = b"".join(
        struct.pack("<4xB3xII", kind, start // 512, size // 512) for kind, start, size in partitions
    )
    return bytes(446) + table.ljust(64, b"\0") + b"\x55\xaa"


def _write_esp(root, debian_arch, image):
    esp, efi = root / "esp", EFI_NAME[debian_arch]
    (esp / "EFI/BOOT").mkdir(parents=True)
    (esp / "loader/entries").mkdir(parents=True)
    shutil.copy(
        root / f"usr/lib/systemd/boot/efi/systemd-boot{efi}.efi", esp / f"EFI/BOOT/BOOT{efi.upper()}.EFI"
    )
    shutil.copy(next(root.glob("boot/vmlinuz-*")), esp / "linux")
    (esp / "initrd").write_bytes(_initramfs(root))
    (esp / "loader/entries/standin.conf").write_text(
        f"linux /linux\ninitrd /initrd\noptions console={CONSOLE[debian_arch]} {KERNEL_OPTIONS}\n"
    )
    run("mformat", "-i", image, "-C", "-T", str(ESP_SIZE // 512), "-h", "64", "-s", "32", "::")
    run("mcopy", "-i", image, "-s", *esp.iterdir(), "::")


def _initramfs(root):
    """Just enough to mount /usr, where Ignition and everything it calls are."""
    program, folder, symlink = stat.S_IFREG | 0o755, stat.S_IFDIR | 0o755, stat.S_IFLNK | 0o777
    entries = [
        (name, folder, b"")
        for name in ["dev", "etc", "modules", "proc", "run", "sys", "sysroot", "tmp", "usr"]
    ]
    entries += [(name, symlink, f"usr/{name}".encode()) for name in ("bin", "sbin", "lib", "lib64")]
    entries += [("init", program, (FILES / "init").read_bytes())]
    entries += [("busybox", program, (root / "usr/bin/busybox").read_bytes())]
    for name in ("virtio_blk.ko", "squashfs.ko"):
        entries += [
            (f"modules/{name}", program, path.read_bytes())
            for path in root.glob(f"usr/lib/modules/**/{name}")
        ]
    archive = bytearray()
    for inode, (name, mode, data) in enumerate([*entries, ("TRAILER!!!", 0, b"")], 1):
        fields = (inode, mode, 0, 0, 1, 0, len(data), 0, 0, 0, 0, len(name) + 1, 0)
        for piece in (b"070701" + b"%08x" * 13 % fields + name.encode() + b"\0", data):
            archive += piece
            archive += bytes(-len(archive) % 4)
    return bytes(archive)
