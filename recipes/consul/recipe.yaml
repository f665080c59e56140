name: consul
description: Service discovery and a key-value store
license: BUSL-1.1  # early releases are MPL-2.0
homepage: https://developer.hashicorp.com/consul
versions:
  page: https://api.releases.hashicorp.com/v1/releases/consul?license_class=oss&limit=20
  pattern: '"version":\s*"([0-9][^"+]*)"'
  nextPage:
    cursor: '"timestamp_created":\s*"([^"]+)"'
    url: https://api.releases.hashicorp.com/v1/releases/consul?license_class=oss&limit=20&after=${{cursor}}
sources:
  consul:
    url: https://releases.hashicorp.com/consul/${{version}}/consul_${{version}}_linux_${{goarch}}.zip
    checksums: https://releases.hashicorp.com/consul/${{version}}/consul_${{version}}_SHA256SUMS
    signature:
      over: checksums
      openpgp:
        url: https://releases.hashicorp.com/consul/${{version}}/consul_${{version}}_SHA256SUMS.sig
        keyring: https://www.hashicorp.com/.well-known/pgp-key.txt
        fingerprints: [C874011F0AB405110D02105534365D9472D7468F]
    purl: pkg:golang/github.com/hashicorp/consul
    install: [{from: consul, to: /usr/bin/}]
users: [{name: consul, home: /var/lib/consul}]
folders: [/etc/consul.d]
start: [consul.path]
probes:
  - {name: version, exec: [consul, version], expect: "${{version}}"}
  - {name: waiting, unit: consul.path}
