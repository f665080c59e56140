name: chrony
description: An NTP client and server, in place of systemd-timesyncd
license: GPL-2.0-only
homepage: https://chrony-project.org
sources:
  chrony:
    apt:
      suite: trixie
      packages: [chrony]
      exclude: [chrony-dnssrv@.*, chrony-helper, chrony-wait.service, chronyd-restricted.service]
    purl: pkg:deb/debian/chrony
users: [{name: _chrony, home: /var/lib/chrony}]
edits: [{in: /etc/chrony/chrony.conf, replace: 2.debian.pool.ntp.org, with: 2.flatcar.pool.ntp.org}]
start: [chrony.service]
probes:
  - {name: version, exec: [chronyd, --version], expect: "${{version}}"}
  - {name: daemon, unit: chrony.service}
  - {name: tracking, exec: [chronyc, -n, tracking], expect: Leap status}
