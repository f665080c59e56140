name: wasmcloud
description: A host of WebAssembly components, with a NATS server
license: Apache-2.0
homepage: https://wasmcloud.com
versionPrefix: v
supports: ">=1"
versions: {github: wasmCloud/wasmCloud, pattern: 'v([0-9].*)'}  # other tags are those of its libraries
sources:
  wasmcloud:
    # Upstream has no checksum file. Before its signatures, only GitHub's digest vouches for it.
    url: https://github.com/wasmCloud/wasmCloud/releases/download/v${{version}}/wash-${{uname}}-unknown-linux-musl
    purl: pkg:github/wasmcloud/wasmcloud
    install: [{to: /usr/bin/wash}]
    variants:
      - when: "<2"
        url: https://github.com/wasmCloud/wasmCloud/releases/download/v${{version}}/wasmcloud-${{uname}}-unknown-linux-musl
        install: [{to: /usr/bin/wasmcloud}]
      - when: ">=2.1"
        signature:
          cosign:
            bundle: https://github.com/wasmCloud/wasmCloud/releases/download/v${{version}}/wash.sigstore.json
            identity: https://github.com/wasmCloud/wasmCloud/.github/workflows/release-tag.yml@refs/heads/main
            issuer: https://token.actions.githubusercontent.com
  nats:
    version: 2.15.3
    url: https://github.com/nats-io/nats-server/releases/download/v${{version}}/nats-server-v${{version}}-linux-${{goarch}}.tar.gz
    checksums: https://github.com/nats-io/nats-server/releases/download/v${{version}}/SHA256SUMS
    purl: pkg:golang/github.com/nats-io/nats-server/v2
    install: [{from: "*/nats-server", to: /usr/bin/}]
files:
  - {from: wasmcloud.service, to: /usr/lib/systemd/system/wasmcloud.service, when: "<2"}
users: [{name: nats, home: /var/lib/nats}]
start: [nats.service, {unit: wasmcloud.service, when: "<2"}]
probes:
  - {name: version, exec: [wash, --version], expect: "${{version}}", when: ">=2"}
  - {name: host-version, exec: [wasmcloud, --version], expect: "${{version}}", when: "<2"}
  - {name: host, unit: wasmcloud.service, when: "<2"}
  - {name: nats-version, exec: [nats-server, --version], expect: "${{nats.version}}"}
  - {name: nats, unit: nats.service}
