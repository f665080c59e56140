name: cilium
description: The command that installs and inspects Cilium in a cluster
license: Apache-2.0
homepage: https://cilium.io
versionPrefix: v
versions: {github: cilium/cilium-cli}
sources:
  cilium:
    url: https://github.com/cilium/cilium-cli/releases/download/v${{version}}/cilium-linux-${{goarch}}.tar.gz
    checksums: https://github.com/cilium/cilium-cli/releases/download/v${{version}}/cilium-linux-${{goarch}}.tar.gz.sha256sum
    purl: pkg:golang/github.com/cilium/cilium-cli
    install: [{from: cilium, to: /usr/local/bin/}]
start: [cilium.path]
probes:
  - {name: version, exec: [/usr/local/bin/cilium, version, --client], expect: "${{version}}"}
  - {name: waiting, unit: cilium.path}
