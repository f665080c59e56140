# What all channels share. A path that no list names is unknown, and a check that needs it says "not checked".
# Files are the well-known ones of the packages named. Nothing here has been compared with a booted Flatcar.
# Covering a path outside `implied` fails a build, so new paths go under `implied`.
source: >-
  The build recipes in github.com/flatcar/scripts at stable-4593.2.5, lts-4081.3.10, beta-4757.1.0 and
  alpha-4790.0.0: set_lsb_release, baselayout, misc-files, coreos-init, the package list in coreos-base/coreos,
  and the masks of the production profile; and the Makefile of github.com/flatcar/init at 3298243.
release:
  ID: flatcar
  ID_LIKE: coreos
  SYSEXT_LEVEL: "1.0"
links:
  /bin: usr/bin
  /lib: usr/lib
  /lib64: usr/lib64
  /usr/tmp: /var/tmp
  /usr/share/oem: ../../oem
  /usr/share/coreos: flatcar
  /usr/lib/coreos: flatcar
  /usr/lib64/coreos: ../lib/coreos
  /usr/lib64/flatcar: ../lib/flatcar
  /usr/lib64/kernel: ../lib/kernel
  /usr/lib64/modprobe.d: ../lib/modprobe.d
  /usr/lib64/modules: ../lib/modules
  /usr/lib64/pam: ../lib/pam
  /usr/lib64/pam.d: ../lib/pam.d
  /usr/lib64/sysctl.d: ../lib/sysctl.d
  /usr/lib64/systemd: ../lib/systemd
  /usr/lib64/udev: ../lib/udev
  /usr/libexec/kubernetes/kubelet-plugins/volume/exec: /var/kubernetes/kubelet-plugins/volume/exec
folders:
  - /usr/local/bin
  - /usr/lib/modprobe.d
  - /usr/lib/modules
  - /usr/lib/sysctl.d
  - /usr/lib/sysusers.d
  - /usr/lib/tmpfiles.d
  - /usr/lib/udev
files:
  /usr/bin: >-
    [ basename cat chgrp chmod chown cp cut date dd df dirname du echo env expr false head id install ln ls
    mkdir mkfifo mktemp mv nice nohup printf readlink realpath rm rmdir seq sha256sum sha512sum sleep sort stat
    sync tail tee test timeout touch tr true uname uniq wc
    sh bash awk sed grep find xargs cmp diff tar gzip xz zstd sudo ps pgrep pkill kill
    mount umount mountpoint findmnt flock lsblk nsenter unshare logger
    systemctl journalctl udevadm systemd-run systemd-notify systemd-sysext systemd-sysusers systemd-tmpfiles
    gpg curl wget jq crictl socat ip
  /usr/sbin: >-
    modprobe sysctl losetup swapoff conntrack ethtool iptables ip6tables iptables-save iptables-restore nft
    ipset bridge tc ldconfig
  /usr/lib: os-release
  /usr/lib/systemd: systemd systemd-modules-load systemd-sysctl systemd-sysupdate
  /usr/lib/systemd/system: >-
    basic.target local-fs.target multi-user.target network.target network-online.target network-pre.target
    nss-lookup.target paths.target remote-fs.target shutdown.target sockets.target sysinit.target
    time-sync.target timers.target dbus.service dbus.socket systemd-journald.service
    systemd-modules-load.service systemd-networkd.service systemd-resolved.service systemd-sysctl.service
    systemd-sysext.service systemd-sysusers.service systemd-tmpfiles-setup.service systemd-udevd.service
  /usr/lib64: >-
    libc.so.6 libm.so.6 libdl.so.2 libpthread.so.0 libresolv.so.2 librt.so.1 libutil.so.1
    libsystemd.so.0 libudev.so.1 libseccomp.so.2 libmount.so.1 libblkid.so.1 libuuid.so.1
absent:
  - /usr/local/bin/*
  - /usr/local/sbin/*
  - /usr/bin/perl
  - /usr/bin/python
  - /usr/bin/python2
  - /usr/bin/python3
  - /usr/lib/ld-musl-x86_64.so.1
  - /usr/lib/ld-musl-aarch64.so.1
builtins:
  containerd-flatcar:
    /usr/bin: containerd containerd-shim-runc-v2 ctr runc
    /usr/lib/systemd/system: containerd.service
    /usr/share/containerd: config.toml config-cgroupfs.toml
  docker-flatcar:
    /usr/bin: docker dockerd
    /usr/lib/systemd/system: docker.service docker.socket
implied:
  - source: >-
      A package that coreos-base/coreos lists, or that one of those needs whatever its USE flags, at all four tags
      of github.com/flatcar/scripts
    packages:
      /usr/bin:
        app-admin/locksmith: locksmithctl
        app-admin/logrotate: logrotate
        app-admin/toolbox: toolbox
        app-arch/bzip2: bzip2 bunzip2 bzcat
        app-arch/gzip: gunzip zcat
        app-arch/lz4: lz4
        app-arch/pigz: pigz
        app-arch/unzip: unzip
        app-arch/xz-utils: unxz xzcat
        app-arch/zip: zip
        app-arch/zstd: unzstd zstdcat
        app-crypt/clevis: clevis
        app-crypt/gnupg: gpg-agent gpgconf gpgv
        app-crypt/mit-krb5: kinit klist
        app-editors/vim: vim
        app-emulation/qemu-guest-agent: qemu-ga
        coreos-base/update_engine: update_engine_client
        dev-debug/strace: strace
        dev-libs/openssl: openssl
        dev-vcs/git: git
        net-analyzer/traceroute: traceroute
        net-misc/iputils: ping
        net-misc/openssh: scp sftp ssh ssh-add ssh-agent ssh-keygen ssh-keyscan
        net-misc/rsync: rsync
        net-vpn/wireguard-tools: wg
        sys-apps/acl: getfacl setfacl
        sys-apps/attr: getfattr setfattr
        sys-apps/coreutils: >-
          base64 chroot comm fold join md5sum mknod nl nproc od paste pwd sha1sum shred shuf split stdbuf stty
          tac truncate tty unlink whoami yes
        sys-apps/dbus: dbus-daemon dbus-send
        sys-apps/keyutils: keyctl
        sys-apps/kmod: kmod depmod insmod lsmod modinfo rmmod
        sys-apps/less: less
        sys-apps/net-tools: hostname netstat
        sys-apps/shadow: passwd su
        sys-apps/systemd: >-
          busctl hostnamectl loginctl networkctl resolvectl systemd-analyze systemd-cat systemd-detect-virt
          systemd-escape systemd-mount timedatectl
        sys-apps/util-linux: chrt dmesg fallocate getopt hexdump ionice lscpu lsns prlimit setsid taskset uuidgen
        sys-apps/which: which
        sys-devel/gettext: envsubst
        sys-fs/e2fsprogs: chattr lsattr
        sys-fs/lsscsi: lsscsi
        sys-libs/glibc: getconf getent ldd
        sys-process/lsof: lsof
        sys-process/procps: free top vmstat watch
      /usr/sbin:
        dev-util/bpftool: bpftool
        net-analyzer/tcpdump: tcpdump
        net-firewall/iptables: ip6tables-restore ip6tables-save
        net-fs/cifs-utils: mount.cifs
        net-fs/nfs-utils: exportfs mount.nfs mount.nfs4 rpc.statd showmount
        net-misc/bridge-utils: brctl
        net-misc/ntp: ntpd
        net-misc/openssh: sshd
        net-nds/rpcbind: rpcbind
        sys-apps/gptfdisk: gdisk sgdisk
        sys-apps/kexec-tools: kexec
        sys-apps/nvme-cli: nvme
        sys-apps/shadow: groupadd groupdel groupmod useradd userdel usermod
        sys-apps/util-linux: agetty blkid blockdev fdisk fsck fstrim mkfs mkswap sfdisk swapon wipefs
        sys-block/open-iscsi: iscsiadm iscsid
        sys-block/parted: parted partprobe
        sys-cluster/ipvsadm: ipvsadm
        sys-fs/btrfs-progs: btrfs mkfs.btrfs
        sys-fs/cryptsetup: cryptsetup veritysetup
        sys-fs/e2fsprogs: e2fsck mke2fs mkfs.ext4 resize2fs tune2fs
        sys-fs/lvm2: dmsetup lvcreate lvm lvs pvcreate pvs vgchange vgcreate vgs
        sys-fs/mdadm: mdadm
        sys-fs/multipath-tools: multipath multipathd
        sys-fs/xfsprogs: mkfs.xfs xfs_growfs xfs_repair
      /usr/lib64:
        app-arch/bzip2: libbz2.so.1
        app-arch/lz4: liblz4.so.1
        app-arch/xz-utils: liblzma.so.5
        app-arch/zstd: libzstd.so.1
        app-crypt/mit-krb5: libgssapi_krb5.so.2 libk5crypto.so.3 libkrb5.so.3 libkrb5support.so.0
        app-misc/jq: libjq.so.1
        dev-db/sqlite: libsqlite3.so.0
        dev-libs/expat: libexpat.so.1
        dev-libs/glib: libgio-2.0.so.0 libglib-2.0.so.0 libgmodule-2.0.so.0 libgobject-2.0.so.0
        dev-libs/jansson: libjansson.so.4
        dev-libs/json-c: libjson-c.so.5
        dev-libs/libaio: libaio.so.1
        dev-libs/libffi: libffi.so.8
        dev-libs/libgcrypt: libgcrypt.so.20
        dev-libs/libgpg-error: libgpg-error.so.0
        dev-libs/libnl: libnl-3.so.200 libnl-genl-3.so.200 libnl-route-3.so.200
        dev-libs/libpcre2: libpcre2-8.so.0
        dev-libs/libuv: libuv.so.1
        dev-libs/lzo: liblzo2.so.2
        dev-libs/openssl: libcrypto.so.3 libssl.so.3
        dev-libs/popt: libpopt.so.0
        net-firewall/iptables: libxtables.so.12
        net-firewall/nftables: libnftables.so.1
        net-libs/libmnl: libmnl.so.0
        net-libs/libnetfilter_conntrack: libnetfilter_conntrack.so.3
        net-libs/libnfnetlink: libnfnetlink.so.0
        net-libs/libnftnl: libnftnl.so.11
        net-libs/libpcap: libpcap.so.1
        net-libs/libtirpc: libtirpc.so.3
        net-misc/curl: libcurl.so.4
        sys-apps/acl: libacl.so.1
        sys-apps/attr: libattr.so.1
        sys-apps/dbus: libdbus-1.so.3
        sys-apps/keyutils: libkeyutils.so.1
        sys-apps/kmod: libkmod.so.2
        sys-apps/util-linux: libfdisk.so.1 libsmartcols.so.1
        sys-fs/cryptsetup: libcryptsetup.so.12
        sys-fs/e2fsprogs: libcom_err.so.2 libext2fs.so.2
        sys-fs/lvm2: libdevmapper.so.1.02
        sys-libs/libcap-ng: libcap-ng.so.0
        sys-libs/pam: libpam.so.0 libpam_misc.so.0
        sys-libs/readline: libreadline.so.8
        sys-libs/zlib: libz.so.1
      /usr/lib/systemd/system:
        app-admin/etcd-wrapper: etcd-member.service
        app-admin/flannel-wrapper: flanneld.service flannel-docker-opts.service
        app-admin/locksmith: locksmithd.service
        app-emulation/qemu-guest-agent: qemu-guest-agent.service
        coreos-base/afterburn: coreos-metadata.service
        coreos-base/update_engine: update-engine.service
        net-misc/openssh: sshd.service sshd.socket
        sys-apps/systemd: >-
          final.target local-fs-pre.target nss-user-lookup.target remote-fs-pre.target time-set.target
          boot-complete.target getty.target reboot.target rpcbind.target sleep.target swap.target syslog.socket
          umount.target systemd-journald.socket systemd-networkd-wait-online.service
          systemd-timesyncd.service systemd-udev-settle.service systemd-udev-trigger.service
      /usr/lib/udev:
        sys-apps/systemd: ata_id cdrom_id scsi_id
      /usr/lib/udev/rules.d:
        app-emulation/qemu-guest-agent: 99-qemu-guest-agent.rules
  - source: The Makefile of github.com/flatcar/init at 3298243
    folders: [/usr/lib/flatcar, /usr/share/flatcar]
  - source: What the units in Flatcar's manual run, in github.com/flatcar/flatcar-website at 2075ef37
    files:
      /usr/bin: reboot systemd-cryptenroll
      /usr/lib/flatcar: etcd-wrapper
      /usr/lib/locksmith: locksmithd
      /usr/lib/systemd/system: systemd-fsck@.service
  - source: configs/tmpfiles.d/flatcar-update.conf in github.com/flatcar/init at 3298243
    files:
      /etc/flatcar: update.conf
  - source: >-
      The release notes in github.com/flatcar/flatcar-website at 2075ef37, which name libcap and ncurses as part
      of the OS
    files:
      /usr/lib64: libcap.so.2 libtinfo.so.6
  - source: extract_prod_gcc in build_library, at all four tags of github.com/flatcar/scripts
    files:
      /usr/lib64: libgcc_s.so.1 libstdc++.so.6
  - source: >-
      passwd and group in github.com/flatcar/baselayout at 937a45f, which LTS has. Later commits have the same
      names (passwd at 79d3a0c, group at 3fe2f92); those that the other channels pin were not read
    users: >-
      root bin daemon adm lp sync shutdown halt news uucp operator man netperf messagebus syslog ntp sshd
      tcpdump dhcp etcd docker tlsdate polkitd tss systemd-journal-remote systemd-network systemd-resolve
      systemd-bus-proxy portage core nobody
    groups: >-
      root bin daemon sys adm tty disk lp mem kmem wheel floppy news uucp man console audio cdrom tape video
      input lock render kvm cdrw usb users sudo netperf messagebus syslog ntp sshd tcpdump dhcp etcd docker
      tlsdate polkitd systemd-journal-remote systemd-network systemd-resolve systemd-bus-proxy systemd-journal
      dialout portage tss sgx utmp core nogroup nobody
  - source: The acct-user packages that sys-apps/systemd needs, at all four tags of github.com/flatcar/scripts
    users: systemd-coredump systemd-oom systemd-timesync
    groups: systemd-coredump systemd-oom systemd-timesync
  - source: baselayout-etc.conf in github.com/flatcar/baselayout, alike at 937a45f (LTS) and 509343f (Alpha)
    folders: [/etc/flatcar, /etc/profile.d, /etc/sudoers.d]
    links:
      /etc/coreos: ./flatcar
      /etc/inputrc: ../usr/share/baselayout/inputrc
      /etc/motd: ../run/flatcar/motd
      /etc/nsswitch.conf: ../usr/share/baselayout/nsswitch.conf
      /etc/profile: ../usr/share/baselayout/profile
      /etc/shells: ../usr/share/baselayout/shells
      /etc/sudo.conf: ../usr/share/baselayout/sudo.conf
  - source: flatcar-tmpfiles in github.com/flatcar/baselayout at 937a45f
    files:
      /etc: group gshadow passwd shadow
  - source: set_lsb_release and sysext_prod_builder in build_library, at all four tags of github.com/flatcar/scripts
    links:
      /etc/lsb-release: ../usr/share/flatcar/lsb-release
      /etc/os-release: ../usr/lib/os-release
      /etc/extensions/containerd-flatcar.raw: /usr/share/flatcar/sysext/containerd-flatcar.raw
      /etc/extensions/docker-flatcar.raw: /usr/share/flatcar/sysext/docker-flatcar.raw
  - source: coreos-base/misc-files, with the USE flags of the profiles, at all four tags of github.com/flatcar/scripts
    files:
      /etc: ntp.conf
      /etc/audit/rules.d: 00-clear.rules 80-selinux.rules 99-default.rules
      /etc/ssh/ssh_config.d: 50-flatcar-ssh.conf
      /etc/ssh/sshd_config.d: 50-flatcar-sshd.conf
