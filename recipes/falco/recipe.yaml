name: falco
description: Detects threats from the kernel's events
license: Apache-2.0
homepage: https://falco.org
supports: ">=0.38"
versions: {github: falcosecurity/falco, pattern: '([0-9].*)'}  # only its oldest tags have a v
sources:
  falco:
    url: https://download.falco.org/packages/bin/${{uname}}/falco-${{version}}-${{uname}}.tar.gz
    signature:
      openpgp:
        keyring: https://falco.org/repo/falcosecurity-packages.asc
        fingerprints: [478B2FBBC75F4237B731DA4365106822B35B1B1F]  # upstream's key since January 2026
    purl: pkg:github/falcosecurity/falco
    install:
      - {from: "*/usr/bin/*", to: /usr/bin/}
      - {from: "*/usr/share/falco", to: /usr/share/, when: ">=0.41"}  # the container plugin
      - {from: "*/etc/falco*", to: /etc/}
defaults:
  - /etc/falco
  - /etc/falcoctl
  # These two must fit the program, so they follow its updates.
  - {path: /etc/falco/falco.yaml, link: true}
  - {path: /etc/falco/falco_rules.yaml, link: true}
folders: [/etc/falco/config.d, /etc/falco/rules.d]
start: [falco-modern-bpf.service]
probes:
  - {name: version, exec: [falco, --version], expect: "${{version}}"}
  - {name: daemon, unit: falco-modern-bpf.service}
