name: docker-buildx
description: Docker's plugin that builds images with BuildKit
license: Apache-2.0
homepage: https://github.com/docker/buildx
versions: {github: docker/buildx}
sources:
  buildx:
    url: https://github.com/docker/buildx/releases/download/v${{version}}/buildx-v${{version}}.linux-${{goarch}}
    checksums: https://github.com/docker/buildx/releases/download/v${{version}}/checksums.txt
    variants:
      - when: ">=0.31"
        signature:
          cosign:
            bundle: https://github.com/docker/buildx/releases/download/v${{version}}/buildx-v${{version}}.linux-${{goarch}}.sigstore.json
            identityPattern: 'https://github\.com/docker/github-builder/\.github/workflows/bake\.yml@.+'
            issuer: https://token.actions.githubusercontent.com
            repository: docker/buildx
    purl: pkg:golang/github.com/docker/buildx
    install: [{to: /usr/local/lib/docker/cli-plugins/docker-buildx}]
requires: [docker]
probes:
  - {name: version, exec: [docker, buildx, version], expect: "${{version}}"}
