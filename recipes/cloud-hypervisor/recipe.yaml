name: cloud-hypervisor
description: A virtual machine monitor for cloud workloads
license: Apache-2.0 AND BSD-3-Clause
homepage: https://www.cloudhypervisor.org
versionPrefix: v
versions: {github: cloud-hypervisor/cloud-hypervisor}
# Upstream has no checksum file, so GitHub's digests vouch for these.
sources:
  cloud-hypervisor:
    url: https://github.com/cloud-hypervisor/cloud-hypervisor/releases/download/v${{version}}/cloud-hypervisor-static
    arch:
      arm64:
        url: https://github.com/cloud-hypervisor/cloud-hypervisor/releases/download/v${{version}}/cloud-hypervisor-static-aarch64
    purl: pkg:github/cloud-hypervisor/cloud-hypervisor
    install: [{to: /usr/bin/cloud-hypervisor}]
  ch-remote:
    url: https://github.com/cloud-hypervisor/cloud-hypervisor/releases/download/v${{version}}/ch-remote-static
    arch:
      arm64:
        url: https://github.com/cloud-hypervisor/cloud-hypervisor/releases/download/v${{version}}/ch-remote-static-aarch64
    purl: pkg:github/cloud-hypervisor/cloud-hypervisor
    install: [{to: /usr/bin/ch-remote}]
probes:
  - {name: version, exec: [cloud-hypervisor, --version], expect: "${{version}}"}
  - {name: remote, exec: [ch-remote, --version], expect: ch-remote}
