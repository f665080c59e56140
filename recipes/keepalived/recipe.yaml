name: keepalived
description: Moves a virtual IP address between nodes, with VRRP
license: GPL-2.0-or-later
homepage: https://www.keepalived.org
sources:
  keepalived:
    # Its GLib needs a newer libmount than Flatcar LTS has.
    apt: {suite: trixie, packages: [keepalived, libmount1], without: [pci.ids], exclude: [mib2c-data]}
    purl: pkg:deb/debian/keepalived
defaults: [{path: /etc/keepalived/keepalived.config-opts, link: true}]  # it describes the program's build
start: [keepalived.path]
probes:
  - {name: version, exec: [keepalived, --version], expect: "${{version}}"}
  - {name: waiting, unit: keepalived.path}
