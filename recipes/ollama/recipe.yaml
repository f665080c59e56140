name: ollama
description: Serves language models
license: MIT AND LicenseRef-NVIDIA-CUDA  # the second is that of the CUDA libraries in it
homepage: https://ollama.com
versionPrefix: v
supports: ">=0.4"
versions: {github: ollama/ollama}
sources:
  ollama:
    url: https://github.com/ollama/ollama/releases/download/v${{version}}/ollama-linux-${{goarch}}.tar.zst
    variants:
      - when: "<0.14"
        url: https://github.com/ollama/ollama/releases/download/v${{version}}/ollama-linux-${{goarch}}.tgz
    checksums: https://github.com/ollama/ollama/releases/download/v${{version}}/sha256sum.txt
    purl: pkg:golang/github.com/ollama/ollama
    install:  # under one prefix, as the program loads ../lib/ollama
      - {from: bin/ollama, to: /usr/local/bin/}
      - {from: lib/ollama, to: /usr/local/lib/}
waive:
  elf-library: Its GPU backends need the driver's libraries, and it loads them only where those exist
users: [{name: ollama, groups: [render, video], home: /var/lib/ollama}]
start: [ollama.service]
probes:
  - {name: version, exec: [/usr/local/bin/ollama, --version], expect: "${{version}}"}
  - {name: daemon, unit: ollama.service}
  - {name: api, http: "http://127.0.0.1:11434/api/version", expect: "${{version}}"}
