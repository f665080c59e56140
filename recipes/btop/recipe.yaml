name: btop
description: Shows processes, CPU, memory, disks and network in a terminal
license: Apache-2.0
homepage: https://github.com/aristocratos/btop
sources:
  btop:
    apt: {suite: trixie, packages: [btop]}
    purl: pkg:deb/debian/btop
probes:
  - {name: version, exec: [btop, --version], expect: "${{version}}"}
