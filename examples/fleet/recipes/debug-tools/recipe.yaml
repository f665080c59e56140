name: debug-tools
description: A toy tool for every pool that does not go without it
license: Apache-2.0
files:
  - to: /usr/bin/debug-info
    mode: "0755"
    text: |
      #!/bin/sh
      echo "debug-tools ${{version}}"
probes:
  - {name: version, exec: [debug-info], expect: "${{version}}"}
