name: coder
description: A server of remote development environments
license: AGPL-3.0-only AND LicenseRef-Coder-Enterprise
homepage: https://coder.com
versionPrefix: v
versions: {github: coder/coder}
sources:
  coder:
    url: https://github.com/coder/coder/releases/download/v${{version}}/coder_${{version}}_linux_${{goarch}}.tar.gz
    checksums: https://github.com/coder/coder/releases/download/v${{version}}/coder_${{version}}_checksums.txt
    purl: pkg:golang/github.com/coder/coder/v2
    install: [{from: "**/coder", to: /usr/bin/}]
users: [{name: coder, home: /var/lib/coder}]
folders: [/etc/coder.d]
start: [coder.path, coder-workspace-proxy.path]
probes:
  - {name: version, exec: [coder, version], expect: "${{version}}"}
  - {name: waiting, unit: coder.path}
