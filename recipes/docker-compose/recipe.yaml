name: docker-compose
description: Docker's plugin that runs applications of several containers
license: Apache-2.0
homepage: https://github.com/docker/compose
versions: {github: docker/compose}
sources:
  compose:
    url: https://github.com/docker/compose/releases/download/v${{version}}/docker-compose-linux-${{uname}}
    checksums: https://github.com/docker/compose/releases/download/v${{version}}/docker-compose-linux-${{uname}}.sha256
    variants:
      - when: ">5.0.2"
        signature:
          cosign:
            bundle: https://github.com/docker/compose/releases/download/v${{version}}/docker-compose-linux-${{uname}}.sigstore.json
            identityPattern: 'https://github\.com/docker/github-builder/\.github/workflows/bake\.yml@.+'
            issuer: https://token.actions.githubusercontent.com
            repository: docker/compose
    purl: pkg:golang/github.com/docker/compose
    install: [{to: /usr/local/lib/docker/cli-plugins/docker-compose}]
requires: [docker]
probes:
  - {name: version, exec: [docker, compose, version], expect: "${{version}}"}
