source: >-
  Flatcar Alpha 4790.0.0: github.com/flatcar/scripts at alpha-4790.0.0, and the release data in
  github.com/flatcar/flatcar-website.
release: {VERSION_ID: 4790.0.0}
systemd: "260"
glibc: "2.43"
gcc: "15"
utilLinux: "2.41"
links:
  /sbin: bin
  /usr/sbin: bin
  /usr/local/sbin: bin
  /usr/lib/pam.d: pam
  /usr/share/pam.d: ../lib/pam
builtinVersions: {containerd-flatcar: 2.2.5}
implied:
  - source: A package that coreos-base/coreos lists in github.com/flatcar/scripts at alpha-4790.0.0
    packages:
      /usr/bin:
        dev-db/etcd: etcdctl
        net-dns/bind: dig host nslookup
        sys-fs/erofs-utils: mkfs.erofs
  - source: The acct-group packages that sys-apps/systemd and others need in github.com/flatcar/scripts at alpha-4790.0.0
    groups: clock shadow
  - source: baselayout-etc.conf in github.com/flatcar/baselayout at 509343f, which Alpha has
    links:
      /etc/networks: ../usr/share/baselayout/networks
      /etc/protocols: ../usr/share/baselayout/protocols
      /etc/rpc: ../usr/share/baselayout/rpc
      /etc/services: ../usr/share/baselayout/services
