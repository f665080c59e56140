name: gpu-tools
description: A toy tool for the pool that lists it
license: Apache-2.0
files:
  - to: /usr/bin/gpu-info
    mode: "0755"
    text: |
      #!/bin/sh
      echo "gpu-tools ${{version}}"
probes:
  - {name: version, exec: [gpu-info], expect: "${{version}}"}
