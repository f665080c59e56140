# `sysextctl build` builds all that is listed here. `sysextctl list` shows the recipes.

# Where dist/ will be served. Node configs and updates need it.
# url: https://sysext.example.org/extensions

# The public keys that nodes trust. `sysextctl keygen keys` writes this file.
keyring: keys/openpgp.gpg

architectures: [x86-64, arm64]

# A warning of the checks fails `build`, `check`, `render` and `publish`, unless it is waived with a reason.
strict: true

# An exact version, a minor such as "1.36" for its newest patch, or a list of them.
extensions:
  kubernetes: 1.36.4
  containerd: 2.3.4
  node-exporter: 1.10.2
