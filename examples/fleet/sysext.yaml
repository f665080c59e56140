# Four pools and two stores. The recipes download nothing, so this builds anywhere: see README.md.
keyring: keys/openpgp.gpg
extensions:
  agent: [1.4.2, 1.5.0]
  debug-tools: 1.0.0
  gpu-tools: 2.1.0
stores:
  staging: {to: stores/staging, url: https://staging.example.org}
  production: {to: stores/production, url: https://images.example.org}
node:
  updates: patch
  snippets:
    all: [snippets/motd.yaml]
pools:
  control:
    role: controller
    architecture: x86-64
    versions: {agent: "1.5"}
  general:
    architecture: x86-64
    versions: {agent: "1.5"}
  gpu:
    architecture: x86-64
    extensions: [gpu-tools]
    without: [debug-tools]
    versions: {agent: "1.4"}
    node:
      updates: "off"
      snippets:
        all: [snippets/gpu.yaml]
  arm:
    architecture: arm64
    versions: {agent: "1.5"}
