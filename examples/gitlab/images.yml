# The child pipeline that gitlab-ci.yml starts. Copy it to .gitlab/images.yml.

stages: [build, publish]

default:
  image: python:3.12-bookworm

# These jobs run upstream's programs, in QEMU. They hold no key and no right to write.
.image:
  stage: build
  timeout: 1h
  before_script:
    - pip install -r requirements.txt
    - apt-get update
    - apt-get install -y --no-install-recommends squashfs-tools qemu-system-x86 qemu-system-arm qemu-utils
  script:
    # Each job has a folder of its own, since GitLab unpacks all artifacts into one tree.
    - sysextctl build "$IMAGE" --arch "$ARCH" --locked --out "$OUT"
    - sysextctl publish "$OUT" "$STORE" --only-project --dry-run
    - read -ra node <<< "$NODE"
    - cp -a "$OUT" node
    - sysextctl keygen throwaway-keys
    - sysextctl build "${node[@]}" --arch "$ARCH" --locked --out node --keys throwaway-keys
    - sysextctl check node
    - sysextctl test "${node[@]}" --arch "$ARCH" --out node --keyring throwaway-keys/openpgp.gpg
  artifacts:
    when: always
    paths: [artifacts, test-logs]
    expire_in: 7 days

# A child pipeline without a job fails.
nothing-to-build:
  stage: build
  rules:
    - if: $MISSING_IMAGES == "0"
  script:
    - echo "The store has every image."

# Runs if every build, check and boot test passed. The keys are variables of its environment alone.
publish:
  stage: publish
  timeout: 1h
  rules:
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  environment: release
  resource_group: release
  before_script:
    - pip install -r requirements.txt
  script:
    - if [ "$MISSING_IMAGES" != 0 ]; then sysextctl publish artifacts "$STORE" --only-project; fi
    # This signs the other extensions too after a key rotation. Otherwise it writes nothing.
    - sysextctl republish "$STORE"
    - sysextctl verify "$STORE_URL"
