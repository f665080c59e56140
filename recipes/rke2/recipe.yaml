name: rke2
description: Rancher's Kubernetes, as server or agent
license: Apache-2.0
homepage: https://docs.rke2.io
versionPrefix: v
versions: {github: rancher/rke2}
sources:
  rke2:
    url: https://github.com/rancher/rke2/releases/download/v${{version}}/rke2.linux-${{goarch}}.tar.gz
    checksums: https://github.com/rancher/rke2/releases/download/v${{version}}/sha256sum-${{goarch}}.txt
    purl: pkg:golang/github.com/rancher/rke2
    # The release has its own two services, which name /usr/local.
    install: [{from: "*", to: /usr/local/, exclude: [rke2-uninstall.sh]}]
start: [rke2-server.path, rke2-agent.path]
probes:
  - {name: version, exec: [/usr/local/bin/rke2, --version], expect: "${{version}}"}
  - {name: waiting, unit: rke2-server.path}
