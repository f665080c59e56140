name: nomad
description: A scheduler of containers and other jobs
license: BUSL-1.1  # early releases are MPL-2.0
homepage: https://developer.hashicorp.com/nomad
versions:
  page: https://api.releases.hashicorp.com/v1/releases/nomad?license_class=oss&limit=20
  pattern: '"version":\s*"([0-9][^"+]*)"'
  nextPage:
    cursor: '"timestamp_created":\s*"([^"]+)"'
    url: https://api.releases.hashicorp.com/v1/releases/nomad?license_class=oss&limit=20&after=${{cursor}}
sources:
  nomad:
    url: https://releases.hashicorp.com/nomad/${{version}}/nomad_${{version}}_linux_${{goarch}}.zip
    checksums: https://releases.hashicorp.com/nomad/${{version}}/nomad_${{version}}_SHA256SUMS
    signature:
      over: checksums
      openpgp:
        url: https://releases.hashicorp.com/nomad/${{version}}/nomad_${{version}}_SHA256SUMS.sig
        keyring: https://www.hashicorp.com/.well-known/pgp-key.txt
        fingerprints: [C874011F0AB405110D02105534365D9472D7468F]
    purl: pkg:golang/github.com/hashicorp/nomad
    install: [{from: nomad, to: /usr/bin/}]
folders: [/etc/nomad.d]
start: [nomad.path]
probes:
  - {name: version, exec: [nomad, version], expect: "${{version}}"}
  - {name: waiting, unit: nomad.path}
