name: agent
description: An example agent
license: Apache-2.0
versionPrefix: v
versions: {text: https://upstream.example.org/versions}
sources:
  agent:
    url: https://upstream.example.org/${{version}}/agent
    checksums: https://upstream.example.org/${{version}}/SUMS
    install: [{to: /usr/bin/agent}]
probes:
  - exec: [agent]
