name: nvidia-runtime
description: NVIDIA's container toolkit, which gives containers the node's GPUs
license: Apache-2.0
homepage: https://github.com/NVIDIA/nvidia-container-toolkit
versionPrefix: v
supports: ">=1.17"
versions: {github: NVIDIA/nvidia-container-toolkit}
sources:
  toolkit:
    url: https://github.com/NVIDIA/nvidia-container-toolkit/releases/download/v${{version}}/nvidia-container-toolkit_${{version}}_deb_${{goarch}}.tar.gz
    checksums: https://github.com/NVIDIA/nvidia-container-toolkit/releases/download/v${{version}}/nvidia-container-toolkit_${{version}}_checksums.txt
    purl: pkg:golang/github.com/NVIDIA/nvidia-container-toolkit
    nested:
      - "**/nvidia-container-toolkit_*.deb"
      - "**/nvidia-container-toolkit-base_*.deb"
      - "**/libnvidia-container-tools_*.deb"
      - "**/libnvidia-container1_*.deb"
    install:
      - {from: usr/bin/*, to: /usr/bin/}
      - {from: usr/lib/*-linux-gnu/*.so.*, to: /usr/lib64/}
links:
  /usr/local/nvidia: /opt/nvidia  # where Flatcar's nvidia.service builds the driver
start: [nvidia-cdi.path]
probes:
  - {name: version, exec: [nvidia-ctk, --version], expect: "${{version}}"}
  - {name: runtime, exec: [nvidia-container-runtime, --version], expect: "${{version}}"}
  - {name: library, exec: [nvidia-container-cli, --version], expect: "${{version}}"}
  - {name: waiting, unit: nvidia-cdi.path}
