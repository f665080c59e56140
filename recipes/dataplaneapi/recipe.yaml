name: dataplaneapi
description: An HTTP API that configures HAProxy
license: Apache-2.0
homepage: https://github.com/haproxytech/dataplaneapi
versionPrefix: v
versions: {github: haproxytech/dataplaneapi}
sources:
  dataplaneapi:
    url: https://github.com/haproxytech/dataplaneapi/releases/download/v${{version}}/dataplaneapi_${{version}}_linux_x86_64.tar.gz
    arch:
      arm64:
        url: https://github.com/haproxytech/dataplaneapi/releases/download/v${{version}}/dataplaneapi_${{version}}_linux_arm64.tar.gz
    checksums: https://github.com/haproxytech/dataplaneapi/releases/download/v${{version}}/checksums.txt
    purl: pkg:golang/github.com/haproxytech/dataplaneapi
    install: [{from: "**/dataplaneapi", to: /usr/bin/}]
requires: [haproxy]
folders: [/etc/dataplaneapi]
start: [dataplaneapi.path]
probes:
  - {name: version, exec: [dataplaneapi, --version], expect: "${{version}}"}
  - {name: waiting, unit: dataplaneapi.path}
