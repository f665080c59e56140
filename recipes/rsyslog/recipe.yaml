name: rsyslog
description: Writes the journal to files, or sends it to a syslog server
license: GPL-3.0-or-later AND LGPL-3.0-or-later AND Apache-2.0
homepage: https://www.rsyslog.com
sources:
  rsyslog:
    apt: {suite: trixie, packages: [rsyslog], exclude: [syslog.service]}
    purl: pkg:deb/debian/rsyslog
edits:  # journald forwards nothing to syslog by default, so rsyslog reads the journal, which has the kernel's log too
  - {in: /usr/lib/systemd/system/rsyslog.service, replace: Requires=syslog.socket, with: ""}
  - {in: /etc/rsyslog.conf, replace: '"imuxsock")', with: '"imuxsock" SysSock.Use="off")'}
  - {in: /etc/rsyslog.conf, replace: '"imklog")', with: '"imjournal" StateFile="imjournal" FileCreateMode="0600")'}
start: [rsyslog.service]
probes:
  - {name: version, exec: [rsyslogd, -v], expect: "${{version}}"}
  - {name: config, exec: [rsyslogd, -N1]}
  - {name: daemon, unit: rsyslog.service}
