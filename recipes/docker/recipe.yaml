name: docker
description: Docker with its containerd and runc, in place of Flatcar's built-in ones
license: Apache-2.0
homepage: https://www.docker.com
supports: ">=23"
versions:
  page: https://download.docker.com/linux/static/stable/x86_64/
  pattern: 'docker-([0-9]+\.[0-9]+\.[0-9]+)\.tgz'
options:
  without: {default: nothing, values: [nothing, docker, containerd], description: The half to leave out}
sources:
  docker:
    # Upstream publishes neither a checksum nor a signature, so lock it with --trust-on-first-use.
    url: https://download.docker.com/linux/static/stable/${{uname}}/docker-${{version}}.tgz
    purl: pkg:golang/github.com/docker/docker
    install:
      - {from: docker/docker*, to: /usr/bin/, if: &docker {without: [nothing, containerd]}}
      - {from: docker/*, to: /usr/bin/, exclude: [docker/docker*], if: &containerd {without: [nothing, docker]}}
files:
  - {from: docker.service, to: /usr/lib/systemd/system/docker.service, if: *docker}
  - {from: docker.socket, to: /usr/lib/systemd/system/docker.socket, if: *docker}
  # The containerd here is 1.x or 2.x, and both read version 2 of the config.
  - {from: containerd.service, to: /usr/lib/systemd/system/containerd.service, if: *containerd}
  - {from: containerd.toml, to: /usr/share/containerd/config.toml, if: *containerd}
  - {from: containerd-cgroupfs.toml, to: /usr/share/containerd/config-cgroupfs.toml, if: *containerd}
replaces: [docker-flatcar, {extension: containerd-flatcar, if: *containerd}]
requires: [{extension: containerd, if: {without: containerd}}]
start: [{unit: docker.socket, if: *docker}, {unit: containerd.service, if: *containerd}]
probes:
  - {name: docker, exec: [docker, version, "--format={{.Server.Version}}"], expect: "${{version}}", if: *docker}
  - {name: containerd, exec: [ctr, version], expect: Server, if: *containerd}
  - {name: runc, exec: [runc, --version], if: *containerd}
