name: bird
description: A routing daemon for BGP, OSPF and other protocols
license: GPL-2.0-or-later
homepage: https://bird.network.cz
sources:
  bird:
    apt: {suite: trixie, packages: [bird3]}
    purl: pkg:deb/debian/bird3
users: [{name: bird, home: /run/bird}]
start: [bird.service]
probes:
  - {name: version, exec: [bird, --version], expect: "${{version}}"}
  - {name: daemon, unit: bird.service}
  - {name: status, exec: [birdc, show, status], expect: Daemon is up and running}
