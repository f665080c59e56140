name: wasmtime
description: A WebAssembly runtime
license: Apache-2.0 WITH LLVM-exception
homepage: https://wasmtime.dev
versionPrefix: v
versions: {github: bytecodealliance/wasmtime}
sources:
  wasmtime:
    # Upstream has no checksum file. GitHub's digest vouches for files of June 2025 and later.
    url: https://github.com/bytecodealliance/wasmtime/releases/download/v${{version}}/wasmtime-v${{version}}-${{uname}}-linux.tar.xz
    purl: pkg:cargo/wasmtime-cli
    install: [{from: "*/wasmtime", to: /usr/bin/}]
probes:
  - {name: version, exec: [wasmtime, --version], expect: "${{version}}"}
