name: haproxy
description: A TCP and HTTP load balancer
license: GPL-2.0-or-later AND LGPL-2.1-or-later
homepage: https://www.haproxy.org
sources:
  haproxy:
    apt: {suite: trixie, packages: [haproxy], exclude: [etc/rsyslog.d, etc/logrotate.d]}  # it logs to the journal
    purl: pkg:deb/debian/haproxy
users: [{name: haproxy, home: /var/lib/haproxy}]
start: [haproxy.service]
probes:
  - {name: version, exec: [haproxy, -v], expect: "${{version}}"}
  - {name: daemon, unit: haproxy.service}
