# Takes a change to sysext.yaml, sysext.lock or a recipe to a signed, tested, published release.
# Copy it to .github/workflows/release.yml. docs/guides/release-from-ci.md lists what the repository needs.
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
  # An image costs about 13 requests, and GitHub allows this workflow's token 1,000 an hour.
  MOST_IMAGES: 50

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
        env:
          GITHUB_TOKEN: ${{ github.token }}
        run: |
          if [ "$RELEASING" != true ]; then set -- --changed; fi
          sysextctl matrix "$STORE" --locked "$@" > "$RUNNER_TEMP/missing.json"
      - name: Take as many as one run can publish
        id: matrix
        shell: python
        run: |
          import json, os
          with open(os.environ["RUNNER_TEMP"] + "/missing.json") as file:
              jobs = json.load(file)["include"]
          most = int(os.environ["MOST_IMAGES"])
          with open(os.environ["GITHUB_OUTPUT"], "a") as output:
              print("matrix=" + json.dumps({"include": jobs[:most]}), file=output)
          if len(jobs) > most:
              print(f"::warning::This run takes {most} images and leaves out at least {len(jobs) - most}.",
                    "The next run on main takes more of them: start it an hour after this one.")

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
        run: sysextctl publish dist "$STORE" --only-project --dry-run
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

  # Runs if every build, check and boot test passed, or there was nothing to build. It alone holds the key.
  publish:
    needs: [plan, build]
    if: >-
      !cancelled() && github.ref == 'refs/heads/main' && needs.plan.result == 'success'
      && (needs.build.result == 'success' || needs.build.result == 'skipped')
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
        if: needs.build.result == 'success'
        with:
          pattern: image-*
          path: artifacts
      # `republish` signs the other extensions too after a key rotation. Otherwise it writes nothing.
      - name: Sign and publish
        env:
          BUILD: ${{ needs.build.result }}
          GITHUB_TOKEN: ${{ github.token }}
          SYSEXTCTL_OPENPGP_KEY: ${{ secrets.SYSEXTCTL_OPENPGP_KEY }}
          SYSEXTCTL_VERITY_KEY: ${{ secrets.SYSEXTCTL_VERITY_KEY }}
          SYSEXTCTL_SIGN_COMMAND: ${{ secrets.SYSEXTCTL_SIGN_COMMAND }}
          SYSEXTCTL_PASSPHRASE: ${{ secrets.SYSEXTCTL_PASSPHRASE }}
        run: |
          if [ "$BUILD" = success ]; then sysextctl publish artifacts "$STORE" --only-project; fi
          sysextctl republish "$STORE"
      - name: Check the live store as a node sees it
        run: sysextctl verify "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/releases/download"
