source: >-
  Flatcar Beta 4757.1.0: github.com/flatcar/scripts at beta-4757.1.0, and the release data in
  github.com/flatcar/flatcar-website.
release: {VERSION_ID: 4757.1.0}
systemd: "260"
glibc: "2.42"
gcc: "14"
utilLinux: "2.41"
links:
  /sbin: bin
  /usr/sbin: bin
  /usr/local/sbin: bin
  /usr/lib/pam.d: pam
  /usr/share/pam.d: ../lib/pam
builtinVersions: {containerd-flatcar: 2.2.5}
implied:
  - source: A package that coreos-base/coreos lists in github.com/flatcar/scripts at beta-4757.1.0
    packages:
      /usr/bin:
        dev-db/etcd: etcdctl
        net-dns/bind: dig host nslookup
        sys-fs/erofs-utils: mkfs.erofs
  - source: The acct-group packages that sys-apps/systemd and others need in github.com/flatcar/scripts at beta-4757.1.0
    groups: clock shadow
