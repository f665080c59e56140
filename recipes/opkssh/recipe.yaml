name: opkssh
description: Lets users log in by SSH with an OpenID Connect identity
license: Apache-2.0
homepage: https://github.com/openpubkey/opkssh
versionPrefix: v
versions: {github: openpubkey/opkssh}
sources:
  opkssh:
    url: https://github.com/openpubkey/opkssh/releases/download/v${{version}}/opkssh-linux-${{goarch}}
    checksums: https://github.com/openpubkey/opkssh/releases/download/v${{version}}/checksums.txt
    purl: pkg:golang/github.com/openpubkey/opkssh
    install: [{to: /usr/local/bin/opkssh}]
users: [{name: opksshuser}]
# Nobody is let in until these name a provider and an identity, and sshd is told to ask opkssh.
files:
  - {to: /etc/opk/providers, text: "# ISSUER CLIENT-ID EXPIRY\n"}
  - {to: /etc/opk/auth_id, text: "# USER EMAIL ISSUER\n"}
  - {to: /usr/lib/tmpfiles.d/opkssh.conf, text: "f /var/log/opkssh.log 0660 root opksshuser\n"}
defaults:
  - {path: /etc/opk/providers, mode: "0640", group: opksshuser}
  - {path: /etc/opk/auth_id, mode: "0640", group: opksshuser}
probes:
  - {name: version, exec: [/usr/local/bin/opkssh, --version], expect: opkssh version}
  - {name: policy, exec: [stat, --format=%G, /etc/opk/auth_id], expect: opksshuser}
