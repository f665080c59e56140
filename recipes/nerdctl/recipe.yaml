name: nerdctl
description: A command like docker, for containerd
license: Apache-2.0
homepage: https://github.com/containerd/nerdctl
versionPrefix: v
versions: {github: containerd/nerdctl}
options:
  cni: {default: false, description: Add the CNI plugins}
  signer:
    default: AkihiroSuda
    values: [AkihiroSuda, fahedouch, Zheaoli, ChengyuZhu6]
    description: The maintainer who signed this release
sources:
  nerdctl:
    url: https://github.com/containerd/nerdctl/releases/download/v${{version}}/nerdctl-${{version}}-linux-${{goarch}}.tar.gz
    checksums: https://github.com/containerd/nerdctl/releases/download/v${{version}}/SHA256SUMS
    signature:
      over: checksums
      openpgp:
        keyring: https://github.com/${{options.signer}}.gpg
        fingerprints:  # the committers in upstream's MAINTAINERS, in the order above
          - C020EA876CE4E06C7AB95AEF49524C6F9F638F1A
          - EE7A5503CE0D38AC5B95A500F35FF49760A865FA
          - 6E0DD9FABAD5AF61D88401EE878F445D9C6CE65E
          - 521B0CBA0657089B2B8141FDE14F08B8908ED6E8
    purl: pkg:golang/github.com/containerd/nerdctl/v2
    install: [{from: "*", to: /usr/bin/}]
  cni:
    if: {cni: true}
    version: 1.9.1
    url: https://github.com/containernetworking/plugins/releases/download/v${{version}}/cni-plugins-linux-${{goarch}}-v${{version}}.tgz
    checksums: https://github.com/containernetworking/plugins/releases/download/v${{version}}/cni-plugins-linux-${{goarch}}-v${{version}}.tgz.sha256
    purl: pkg:golang/github.com/containernetworking/plugins
    install: [{from: "*", to: /usr/libexec/cni/, mode: "0755", exclude: [LICENSE, README.md]}]
files:
  # Left to itself, it takes /opt/cni/bin if that exists, whatever it holds.
  - {to: /etc/nerdctl/nerdctl.toml, text: "cni_path = \"/usr/libexec/cni\"\n", if: {cni: true}}
defaults: [{path: /etc/nerdctl/nerdctl.toml, if: {cni: true}}]
probes:
  - {name: version, exec: [nerdctl, --version], expect: "${{version}}"}
  - {name: containerd, exec: [nerdctl, images], expect: IMAGE}
