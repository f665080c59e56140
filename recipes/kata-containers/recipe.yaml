name: kata-containers
description: Runs each pod in a small virtual machine
license: Apache-2.0 AND GPL-2.0-only  # the second is QEMU's and the guest kernel's
homepage: https://katacontainers.io
supports: ">=3"
versions: {github: kata-containers/kata-containers}
sources:
  kata:
    # Upstream has no checksum file, so GitHub's digest vouches for it.
    url: https://github.com/kata-containers/kata-containers/releases/download/${{version}}/kata-static-${{version}}-${{goarch}}.tar.zst
    variants:
      - when: "<3.21"
        url: https://github.com/kata-containers/kata-containers/releases/download/${{version}}/kata-static-${{version}}-${{goarch}}.tar.xz
      - when: ">4.0.0"  # kata-static is then the Rust runtime, which has other paths and settings
        url: https://github.com/kata-containers/kata-containers/releases/download/${{version}}/kata-go-static-${{version}}-${{goarch}}.tar.zst
    purl: pkg:github/kata-containers/kata-containers
    install: [{from: opt/kata, to: /usr/lib/}]
files:
  # Kata's programs and configs name /opt/kata, but an image that had it would make all of /opt read-only.
  - {to: /usr/lib/tmpfiles.d/kata-containers.conf, text: "L /opt/kata - - - - /usr/lib/kata\n"}
links:
  /usr/bin/containerd-shim-kata-v2: ../lib/kata/bin/containerd-shim-kata-v2
  /usr/bin/kata-collect-data.sh: ../lib/kata/bin/kata-collect-data.sh
  /usr/bin/kata-runtime: ../lib/kata/bin/kata-runtime
probes:
  - {name: version, exec: [kata-runtime, --version], expect: "${{version}}"}
  - {name: config, exec: [test, -f, /opt/kata/share/defaults/kata-containers/configuration.toml]}
