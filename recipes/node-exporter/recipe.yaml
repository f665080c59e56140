name: node-exporter
description: Prometheus exporter of hardware and OS metrics, on port 9100
license: Apache-2.0
homepage: https://github.com/prometheus/node_exporter
version: 1.10.2
revision: 1
versions: {github: prometheus/node_exporter}

sources:
  node-exporter:
    url: https://github.com/prometheus/node_exporter/releases/download/v${{version}}/node_exporter-${{version}}.linux-${{goarch}}.tar.gz
    checksums: https://github.com/prometheus/node_exporter/releases/download/v${{version}}/sha256sums.txt
    purl: pkg:golang/github.com/prometheus/node_exporter
    install:
      - {from: "*/node_exporter", to: /usr/bin/node_exporter}

# Serve the metrics of sysextctl-node. Before 1.9 a second textfile directory is an error, so there a node's own
# NODE_EXPORTER_ARGS take the place of ours.
files:
  - to: /usr/lib/systemd/system/node-exporter.service.d/10-textfiles.conf
    when: ">=1.9"
    text: |
      [Service]
      Environment=TEXTFILE_ARGS=--collector.textfile.directory=/run/sysextctl/metrics
  - to: /usr/lib/systemd/system/node-exporter.service.d/10-textfiles.conf
    when: "<1.9"
    text: |
      [Service]
      Environment=TEXTFILE_ARGS= NODE_EXPORTER_ARGS=--collector.textfile.directory=/run/sysextctl/metrics

start: [node-exporter.service]

probes:
  - {name: metrics, http: "http://127.0.0.1:9100/metrics", expect: node_exporter_build_info}
