# Takes a change to sysext.yaml, sysext.lock or a recipe to a signed, tested, published release.
# Copy it to .github/workflows/release.yml. docs/release-from-ci.md lists what the repository needs.
name: Release

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

env:
  STORE: github://${{ github.repository }}
  RELEASING: ${{ github.ref == 'refs/heads/main' }}

jobs:
  plan:
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    outputs:
      matrix: ${{ steps.matrix.outputs.matrix }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
          cache: pip
      - run: pip install -r requirements.txt
      # Before the merge, published images whose recipe changed are built too, to catch a forgotten revision.
      - name: List the images that the store lacks
        id: matrix
        env:
          GITHUB_TOKEN: ${{ github.token }}
        run: |
          if [ "$RELEASING" != true ]; then set -- --changed; fi
          matrix=$(sysextctl matrix "$STORE" --locked "$@")
          echo "matrix=$matrix" >> "$GITHUB_OUTPUT"

  # These jobs run upstream's programs, in QEMU. They hold no key and no right to write.
  build:
    name: ${{ matrix.file }}
    needs: plan
    if: fromJSON(needs.plan.outputs.matrix).include[0]
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.matrix) }}
    env:
      IMAGE: ${{ matrix.name }}@${{ matrix.version }}
      ARCH: ${{ matrix.arch }}
      NODE: ${{ matrix.node }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
          cache: pip
      - run: pip install -r requirements.txt
      - name: Install the packer and QEMU
        run: |
          sudo apt-get update
          sudo apt-get install -y --no-install-recommends squashfs-tools qemu-system-x86 qemu-system-arm qemu-utils
          if [ -e /dev/kvm ]; then sudo chown "$USER" /dev/kvm; fi
      - name: Build
        run: sysextctl build "$IMAGE" --arch "$ARCH" --locked
      - name: Compare with the store
        env:
          GITHUB_TOKEN: ${{ github.token }}
        run: sysextctl publish dist "$STORE" --dry-run
      - name: Check it beside the rest of a node
        run: |
          read -ra node <<< "$NODE"
          cp -a dist node
          sysextctl keygen throwaway-keys
          sysextctl build "${node[@]}" --arch "$ARCH" --locked --out node --keys throwaway-keys
          sysextctl check node
      - name: Boot that node
        run: |
          read -ra node <<< "$NODE"
          sysextctl test "${node[@]}" --arch "$ARCH" --out node --keyring throwaway-keys/openpgp.gpg
      - uses: actions/upload-artifact@v4
        if: failure()
        with:
          name: logs-${{ matrix.file }}
          path: test-logs
          if-no-files-found: ignore
      - uses: actions/upload-artifact@v4
        with:
          name: image-${{ matrix.file }}
          path: dist
          compression-level: 0
          if-no-files-found: error
          retention-days: 7

  # Runs only if every build, check and boot test passed. It alone holds the key.
  publish:
    needs: build
    if: github.ref == 'refs/heads/main'
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    environment: release
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install -r requirements.txt
      # Each artifact keeps a folder of its own: merged, their indexes would overwrite one another.
      - uses: actions/download-artifact@v4
        with:
          pattern: image-*
          path: artifacts
      - name: Sign and publish
        env:
          GITHUB_TOKEN: ${{ github.token }}
          SYSEXTCTL_OPENPGP_KEY: ${{ secrets.SYSEXTCTL_OPENPGP_KEY }}
          SYSEXTCTL_VERITY_KEY: ${{ secrets.SYSEXTCTL_VERITY_KEY }}
          SYSEXTCTL_PASSPHRASE: ${{ secrets.SYSEXTCTL_PASSPHRASE }}
        run: sysextctl publish artifacts "$STORE"
      - name: Check the live store as a node sees it
        run: sysextctl verify "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/releases/download"
