name: nebula
description: Joins the node to a Nebula overlay network
license: MIT
homepage: https://github.com/slackhq/nebula
versionPrefix: v
supports: ">=1.8"  # earlier ones do not tell systemd that they are ready
versions: {github: slackhq/nebula}
sources:
  nebula:
    url: https://github.com/slackhq/nebula/releases/download/v${{version}}/nebula-linux-${{goarch}}.tar.gz
    checksums: https://github.com/slackhq/nebula/releases/download/v${{version}}/SHASUM256.txt
    purl: pkg:golang/github.com/slackhq/nebula
    install: [{from: nebula, to: /usr/bin/}, {from: nebula-cert, to: /usr/bin/}]
folders: [/etc/nebula]
start: [nebula.path]
probes:
  - {name: version, exec: [nebula, -version], expect: "${{version}}"}
  - {name: cert, exec: [nebula-cert, -version], expect: "${{version}}"}
  - {name: waiting, unit: nebula.path}
