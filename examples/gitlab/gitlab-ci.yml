# Takes a change to sysext.yaml, sysext.lock or a recipe to a signed, tested, published release.
# Copy it to .gitlab-ci.yml, and images.yml to .gitlab/images.yml. docs/guides/release-from-ci.md lists the rest.

variables:
  STORE: s3://example-bucket/extensions
  STORE_URL: https://sysext.example.org/extensions

stages: [plan, release]

# GitLab cannot compute a matrix, so this writes a job for each image that the store lacks.
plan:
  stage: plan
  image: python:3.12-bookworm
  timeout: 10m
  before_script:
    - pip install -r requirements.txt
  script:
    # Before the merge, published images whose recipe changed are built too, to catch a forgotten revision.
    - if [ "$CI_COMMIT_BRANCH" != "$CI_DEFAULT_BRANCH" ]; then set -- --changed; else set --; fi
    - sysextctl matrix "$STORE" --locked "$@" > missing.json
    - |
      python - > jobs.yml <<'PYTHON'
      import json
      with open("missing.json") as file:
          images = json.load(file)["include"]
      pipeline = {"variables": {"MISSING_IMAGES": str(len(images))}}
      for image in images:
          pipeline[image["file"]] = {
              "extends": ".image",
              "variables": {
                  "IMAGE": image["name"] + "@" + image["version"],
                  "ARCH": image["arch"],
                  "NODE": image["node"],
                  "OUT": "artifacts/" + image["file"],
              },
          }
      print(json.dumps(pipeline, indent=2))
      PYTHON
  artifacts:
    paths: [jobs.yml]
    expire_in: 7 days

release:
  stage: release
  trigger:
    include:
      - local: .gitlab/images.yml
      - artifact: jobs.yml
        job: plan
    strategy: depend
