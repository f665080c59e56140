name: crio
description: CRI-O, a container runtime for Kubernetes
license: Apache-2.0 AND GPL-2.0-or-later  # the second is crun's
homepage: https://cri-o.io
versionPrefix: v
supports: ">=1.32"
versions: {github: cri-o/cri-o}
sources:
  crio:
    url: https://storage.googleapis.com/cri-o/artifacts/cri-o.${{goarch}}.v${{version}}.tar.gz
    checksums: https://storage.googleapis.com/cri-o/artifacts/cri-o.${{goarch}}.v${{version}}.tar.gz.sha256sum
    variants:
      - when: ">=1.35"  # the first minor all of whose releases have a bundle
        signature:
          cosign:
            bundle: https://storage.googleapis.com/cri-o/artifacts/cri-o.${{goarch}}.v${{version}}.tar.gz.bundle
            identity: https://github.com/cri-o/packaging/.github/workflows/obs.yml@refs/heads/main
            issuer: https://token.actions.githubusercontent.com
            repository: cri-o/packaging
    purl: pkg:golang/github.com/cri-o/cri-o
    install:
      - {from: cri-o/bin/crio, to: /usr/bin/}
      - {from: cri-o/bin/pinns, to: /usr/bin/}
      - {from: cri-o/bin/*, to: /usr/libexec/crio/, exclude: [crio, pinns, crictl]}  # Flatcar has a crictl
      - {from: cri-o/cni-plugins/*, to: /usr/share/crio/cni/bin/, exclude: [LICENSE, README.md]}
      - {from: cri-o/etc/10-crio.conf, to: /etc/crio/crio.conf.d/}
      - {from: cri-o/contrib/policy.json, to: /etc/crio/}
      - {from: cri-o/contrib/registries.conf, to: /etc/containers/registries.conf.d/crio.conf}
defaults:
  - /etc/crio
  - /etc/containers
  - {path: /etc/crio/crio.conf.d/10-crio.conf, link: true}  # it names the image's runtimes
folders: [/etc/cni/net.d, /opt/cni/bin]
start: [crio.service]
probes:
  - {name: version, exec: [crio, --version], expect: "${{version}}"}
  - {name: daemon, unit: crio.service}
  - {name: cri, exec: [crictl, "--runtime-endpoint=unix:///run/crio/crio.sock", version], expect: cri-o}
