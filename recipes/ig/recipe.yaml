name: ig
description: Inspektor Gadget, which inspects containers with eBPF
license: Apache-2.0
homepage: https://inspektor-gadget.io
versionPrefix: v
supports: ">=0.28"
versions: {github: inspektor-gadget/inspektor-gadget}
sources:
  ig:
    url: https://github.com/inspektor-gadget/inspektor-gadget/releases/download/v${{version}}/ig-linux-${{goarch}}-v${{version}}.tar.gz
    checksums: &checksums https://github.com/inspektor-gadget/inspektor-gadget/releases/download/v${{version}}/SHA256SUMS
    signature: &signature
      over: checksums
      cosign:
        bundle: https://github.com/inspektor-gadget/inspektor-gadget/releases/download/v${{version}}/SHA256SUMS.bundle
        key: https://github.com/inspektor-gadget/inspektor-gadget/releases/download/v${{version}}/inspektor-gadget.pub
        # Of pkg/resources/inspektor-gadget.pub in upstream's repository.
        fingerprint: 20fe3de3a3b62df47cfee4db548392300db21c7871a50478f5e027c1901d49db
    purl: pkg:golang/github.com/inspektor-gadget/inspektor-gadget
    install: [{from: ig, to: /usr/bin/}]
  gadgetctl:
    url: https://github.com/inspektor-gadget/inspektor-gadget/releases/download/v${{version}}/gadgetctl-linux-${{goarch}}-v${{version}}.tar.gz
    checksums: *checksums
    signature: *signature
    purl: pkg:golang/github.com/inspektor-gadget/inspektor-gadget
    install: [{from: gadgetctl, to: /usr/bin/}]
probes:
  - {name: version, exec: [ig, version], expect: "${{version}}"}
  - {name: client, exec: [gadgetctl, --help], expect: gadgetctl}
