# Locks, builds and checks each bundled recipe against its real upstream, so that a moved file is seen in a day.
name: Upstreams

on:
  schedule:
    - cron: "41 3 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  recipes:
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    outputs:
      jobs: ${{ steps.list.outputs.jobs }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
          cache: pip
      - run: pip install .
      - id: list
        run: |
          jobs=$(python -m scripts.upstream_matrix)
          echo "jobs=$jobs" >> "$GITHUB_OUTPUT"

  build:
    name: ${{ matrix.name }}
    needs: recipes
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    strategy:
      fail-fast: false
      max-parallel: 6 # they share one allowance of GitHub's API
      matrix:
        include: ${{ fromJSON(needs.recipes.outputs.jobs) }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
          cache: pip
      - uses: sigstore/cosign-installer@v4.1.2
      - run: sudo apt-get update && sudo apt-get install -y --no-install-recommends squashfs-tools
      - run: pip install .
      - name: Lock, build and check
        working-directory: ${{ runner.temp }}
        env:
          GITHUB_TOKEN: ${{ github.token }}
          PROJECT: ${{ matrix.project }}
          TRUST: ${{ matrix.trust }}
        run: |
          echo "$PROJECT" > sysext.yaml
          sysextctl lock ${TRUST:+"$TRUST"}
          sysextctl build --locked
          sysextctl check
