name: llamaedge
description: An API server for language models, which runs on WasmEdge
license: Apache-2.0
homepage: https://llamaedge.com
versions: {github: LlamaEdge/LlamaEdge}
# Neither upstream has a checksum file. GitHub's digest vouches for files of June 2025 and later.
sources:
  server:
    url: https://github.com/LlamaEdge/LlamaEdge/releases/download/${{version}}/llama-api-server.wasm
    purl: pkg:github/llamaedge/llamaedge
    install: [{to: /usr/lib/wasmedge/wasm/llama-api-server.wasm}]
  plugin:
    version: 0.14.1  # WasmEdge's; this one is older than GitHub's digests, so it needs --trust-on-first-use
    url: https://github.com/WasmEdge/WasmEdge/releases/download/${{version}}/WasmEdge-plugin-wasi_nn-ggml-${{version}}-ubuntu20.04_${{uname}}.tar.gz
    license: Apache-2.0 AND MIT
    purl: pkg:github/wasmedge/wasmedge
    install: [{from: "**/libwasmedgePluginWasiNN.so", to: /usr/lib/wasmedge/}]
files:
  - {to: /usr/share/llamaedge/wasmedge-version, text: "${{plugin.version}}\n"}
links:
  # WasmEdge looks for plugins in a folder beside its library.
  /usr/lib64/wasmedge: ../lib/wasmedge
requires: ["wasmedge ==${{plugin.version}}"]
probes:
  - {name: plugin, exec: [wasmedge, --version], expect: wasi_nn}
  - {name: version, exec: [wasmedge, /usr/lib/wasmedge/wasm/llama-api-server.wasm, --version], expect: "${{version}}"}
