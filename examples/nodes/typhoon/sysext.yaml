# Typhoon runs its own kubelet under Flatcar's Docker, so this adds an agent and replaces nothing.
#   sysextctl render butane --pin signature --role controller > controller.yaml
#   sysextctl render butane --pin signature --role worker > worker.yaml
url: https://sysext.example.org/extensions
keyring: keys/openpgp.gpg
extensions:
  node-exporter: "1.9"
node:
  # `updates: patch` would take most of the 16 KiB of user data that AWS allows: see docs/guides/nodes.md.
  snippets:
    worker: [../bbr/bbr.yaml]
