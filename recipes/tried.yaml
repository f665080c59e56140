# How far each bundled recipe has been tried. `sysextctl list` shows it, and docs/reference/bundled.md tells more.

# Its real programs have passed its probes in a stand-in guest.
probed: [
  bird, btop, chrony, consul, containerd, crictl, docker, docker-buildx, docker-compose, haproxy, keepalived,
  kubernetes, nebula, nerdctl, node-exporter, nomad, ollama, opkssh, rsyslog, tailscale, tilde, vault, wasmedge,
]
# Some of its programs have.
partly probed: [nvidia-runtime, wasmcloud]
# It has been built only from a mirror of upstream's layout, with stand-ins for the programs.
layout only: [
  cilium, cloud-hypervisor, coder, crio, dataplaneapi, falco, gardener-node-agent, ig, k3s, kata-containers,
  llamaedge, node-problem-detector, rke2, wasmtime,
]
