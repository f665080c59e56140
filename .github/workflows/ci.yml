name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ci-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    runs-on: ubuntu-24.04
    # The tests take programs from Debian's archive, and merge images in a mount namespace of their own.
    container:
      image: debian:12
      options: --init --privileged
    timeout-minutes: 45
    steps:
      - run: apt-get update && apt-get install -y --no-install-recommends bzip2 ca-certificates git make
      - uses: actions/checkout@v4
        with:
          path: sysextctl
          persist-credentials: false
      # Upstream's schemas are not part of this repository. The variable names one that holds them.
      - uses: actions/checkout@v4
        if: vars.SCHEMAS_REPOSITORY
        with:
          repository: ${{ vars.SCHEMAS_REPOSITORY }}
          path: schemas
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - name: Everything that must pass
        if: vars.SCHEMAS_REPOSITORY
        working-directory: sysextctl
        run: SYSEXTCTL_SCHEMAS="$GITHUB_WORKSPACE/schemas" .ci/run
      - name: The same, but skipping the tests that need schemas
        if: ${{ !vars.SCHEMAS_REPOSITORY }}
        working-directory: sysextctl
        run: |
          echo "::warning::SCHEMAS_REPOSITORY is not set, so tests may skip"
          CI=false make lint test publish-test demo-test
