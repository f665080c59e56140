name: vault
description: A store of secrets
license: BUSL-1.1  # early releases are MPL-2.0
homepage: https://developer.hashicorp.com/vault
versions:
  page: https://api.releases.hashicorp.com/v1/releases/vault?license_class=oss&limit=20
  pattern: '"version":\s*"([0-9][^"+]*)"'
  nextPage:
    cursor: '"timestamp_created":\s*"([^"]+)"'
    url: https://api.releases.hashicorp.com/v1/releases/vault?license_class=oss&limit=20&after=${{cursor}}
sources:
  vault:
    url: https://releases.hashicorp.com/vault/${{version}}/vault_${{version}}_linux_${{goarch}}.zip
    checksums: https://releases.hashicorp.com/vault/${{version}}/vault_${{version}}_SHA256SUMS
    signature:
      over: checksums
      openpgp:
        url: https://releases.hashicorp.com/vault/${{version}}/vault_${{version}}_SHA256SUMS.sig
        keyring: https://www.hashicorp.com/.well-known/pgp-key.txt
        fingerprints: [C874011F0AB405110D02105534365D9472D7468F]
    purl: pkg:golang/github.com/hashicorp/vault
    install: [{from: vault, to: /usr/bin/}]
users: [{name: vault, home: /var/lib/vault}]
folders: [/etc/vault.d]
start: [vault.path]
probes:
  - {name: version, exec: [vault, version], expect: "${{version}}"}
  - {name: waiting, unit: vault.path}
