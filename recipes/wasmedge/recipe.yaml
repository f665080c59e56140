name: wasmedge
description: A WebAssembly runtime that takes plugins
license: Apache-2.0
homepage: https://wasmedge.org
supports: ">=0.14"
versions: {github: WasmEdge/WasmEdge}
sources:
  wasmedge:
    # Upstream has no checksum file. GitHub's digest vouches for files of June 2025 and later.
    url: https://github.com/WasmEdge/WasmEdge/releases/download/${{version}}/WasmEdge-${{version}}-ubuntu20.04_${{uname}}.tar.gz
    purl: pkg:github/wasmedge/wasmedge
    install:  # before 0.15, all lies in one folder
      - {from: "**/bin/*", to: /usr/bin/}
      - {from: "**/libwasmedge.so*", to: /usr/lib64/}
probes:
  - {name: version, exec: [wasmedge, --version], expect: "${{version}}"}
