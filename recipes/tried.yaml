# How far each bundled recipe has been tried. `sysextctl list` shows it, and docs/bundled.md tells more.

# Its real programs have passed its probes in a stand-in guest.
probed: [
  bird, btop, chrony, containerd, haproxy, keepalived, kubernetes, node-exporter, rsyslog, tilde,
]
# Some of its programs have.
partly probed: []
# It has been built only from a mirror of upstream's layout, with stand-ins for the programs.
layout only: [
  cilium, cloud-hypervisor, coder, consul, crictl, crio, dataplaneapi, docker, docker-buildx, docker-compose, falco,
  gardener-node-agent, ig, k3s, kata-containers, llamaedge, nebula, nerdctl, node-problem-detector, nomad,
  nvidia-runtime, ollama, opkssh, rke2, tailscale, vault, wasmcloud, wasmedge, wasmtime,
]
