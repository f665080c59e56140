name: agent
description: A toy service that records its version at boot
license: Apache-2.0
sources:
  heartbeat:
    path: heartbeat.sh
    version: 0.3.1
    install: [{to: /usr/bin/heartbeat, mode: "0755"}]
files:
  - to: /usr/bin/agent
    mode: "0755"
    text: |
      #!/bin/sh
      echo "agent ${{version}}"
start: [agent.service]
probes:
  - {name: version, exec: [cat, /run/agent/heartbeat], expect: "agent ${{version}}"}
