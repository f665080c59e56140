source: >-
  Flatcar LTS 4081.3.10: github.com/flatcar/scripts at lts-4081.3.10, and the release data in
  github.com/flatcar/flatcar-website.
release: {VERSION_ID: 4081.3.10}
systemd: "255.8"
glibc: "2.38"
gcc: "13"
utilLinux: "2.39"
links:
  /sbin: usr/sbin
builtinVersions: {containerd-flatcar: 1.7.21}
implied:
  - source: A package that coreos-base/coreos lists in github.com/flatcar/scripts at lts-4081.3.10
    packages:
      /usr/bin:
        dev-db/etcdctl: etcdctl
        net-dns/bind-tools: dig host nslookup
  - source: baselayout-hosts.conf in github.com/flatcar/baselayout at 937a45f
    files:
      /etc: hosts
