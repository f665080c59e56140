source: >-
  Flatcar Stable 4593.2.5: github.com/flatcar/scripts at stable-4593.2.5, and the release data in
  github.com/flatcar/flatcar-website.
release: {VERSION_ID: 4593.2.5}
systemd: "257"
glibc: "2.41"
gcc: "14"
utilLinux: "2.41"
links:
  /sbin: bin
  /usr/sbin: bin
  /usr/local/sbin: bin
  /usr/lib/pam.d: pam
  /usr/share/pam.d: ../lib/pam
builtinVersions: {containerd-flatcar: 2.1.5}
implied:
  - source: A package that coreos-base/coreos lists in github.com/flatcar/scripts at stable-4593.2.5
    packages:
      /usr/bin:
        dev-db/etcd: etcdctl
        net-dns/bind: dig host nslookup
