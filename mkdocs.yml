# `make docs` builds the manual in build/site/.
site_name: sysextctl
site_description: Signed, reproducible system extensions for Flatcar Container Linux
site_dir: build/site
strict: true
use_directory_urls: false # so that the site also works from a folder, without a server

theme:
  name: readthedocs
  highlightjs: false # It would be loaded from another site.
  navigation_depth: 2

hooks: [scripts/site_hooks.py]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Contents: README.md
  - Start:
      - tutorial.md
      - concepts.md
      - status.md
  - Guides:
      - guides/debian.md
      - guides/updating.md
      - guides/contents.md
      - guides/signing.md
      - guides/nodes.md
      - guides/containerd.md
      - guides/snippets.md
      - guides/testing.md
      - guides/publishing.md
      - guides/release-from-ci.md
      - guides/clusters.md
      - guides/fleet.md
      - guides/recovery.md
      - guides/runbooks.md
      - guides/troubleshooting.md
      - guides/migrating.md
  - Reference:
      - Command line: reference/cli.md
      - reference/project.md
      - reference/recipes.md
      - reference/bundled.md
      - reference/checks.md
      - reference/stores.md
      - reference/provenance.md
      - reference/security.md
      - reference/formats.md
      - reference/limits.md
      - reference/api.md
  - Internals:
      - internals/architecture.md
      - internals/performance.md
      - internals/stand-ins.md
