name: kubernetes
description: kubelet, kubeadm, kubectl and the CNI plugins, ready for kubeadm
license: Apache-2.0
homepage: https://kubernetes.io
version: 1.36.4
versionPrefix: v
versions:
  text: https://dl.k8s.io/release/stable.txt
  minorText: https://dl.k8s.io/release/stable-${{minor}}.txt

# The pins are the digests that kubernetes-sigs/kubespray lists at commit 46dbdd399.
sources:
  kubelet:
    url: https://dl.k8s.io/release/v${{version}}/bin/linux/${{goarch}}/kubelet
    checksums: https://dl.k8s.io/release/v${{version}}/bin/linux/${{goarch}}/kubelet.sha256
    variants: &signed
      - when: ">=1.26"
        signature:
          cosign:
            identity: krel-staging@k8s-releng-prod.iam.gserviceaccount.com
            issuer: https://accounts.google.com
    purl: pkg:golang/k8s.io/kubernetes
    install: [{to: /usr/bin/kubelet}]
    pins:
      1.36.4:
        x86-64: cf2562db46c48ab84cc3791540778ee7fb1a0a008529adbb434723dd02ed8b4b
        arm64: fd53ea3fcbd077844f50a3c67e9b52f62972a563674956bab0c0f4fb7ea37d50
  kubeadm:
    url: https://dl.k8s.io/release/v${{version}}/bin/linux/${{goarch}}/kubeadm
    checksums: https://dl.k8s.io/release/v${{version}}/bin/linux/${{goarch}}/kubeadm.sha256
    variants: *signed
    purl: pkg:golang/k8s.io/kubernetes
    install: [{to: /usr/bin/kubeadm}]
    pins:
      1.36.4:
        x86-64: 10d054585907f2c8bb823c84f6a66b3bd2a474c3d795475f04e9a44f78650fe6
        arm64: 6a849c07d3e1c708f5c40f1ac8be03a56124204dfc7e1931e4113634019c0dad
  kubectl:
    url: https://dl.k8s.io/release/v${{version}}/bin/linux/${{goarch}}/kubectl
    checksums: https://dl.k8s.io/release/v${{version}}/bin/linux/${{goarch}}/kubectl.sha256
    variants: *signed
    purl: pkg:golang/k8s.io/kubernetes
    install: [{to: /usr/bin/kubectl}]
    pins:
      1.36.4:
        x86-64: 8b8f088da2dab964f853b38464033b1be15ede2839eca751482357c45abdd05a
        arm64: 0ecf44450ee6063bf19dd166a103ee6df4a9034455c2abce626e6eea657d73fb
  cni:
    version: 1.9.1
    url: https://github.com/containernetworking/plugins/releases/download/v${{version}}/cni-plugins-linux-${{goarch}}-v${{version}}.tgz
    checksums: https://github.com/containernetworking/plugins/releases/download/v${{version}}/cni-plugins-linux-${{goarch}}-v${{version}}.tgz.sha256
    purl: pkg:golang/github.com/containernetworking/plugins
    install:
      # Not under /opt, which a merge would make read-only. kubelet.service copies them there.
      - {from: "*", to: /usr/local/bin/cni/, mode: "0755", exclude: [LICENSE, README.md]}
    pins:
      1.9.1:
        x86-64: b98f74a0f8522f0a83867178729c1aa70f2158f90c45a2ca8fa791db1c76b303
        arm64: 56171987d3947707c3563db2f4001bccaf50fd63468611b9f3cbecb1375ee7ec

files:
  - {to: /usr/local/share/kubernetes-version, text: "v${{version}}\n"}
  - {to: /usr/local/share/kubernetes-cni-version, text: "v${{cni.version}}\n"}

links:
  # The kubelet and the controller manager need this folder to be writable.
  /usr/libexec/kubernetes/kubelet-plugins/volume/exec: /var/kubernetes/kubelet-plugins/volume/exec
overrides: [/usr/libexec/kubernetes/kubelet-plugins/volume/exec]

start: [kubelet.service]
waitsFor: {kubelet.service: /var/lib/kubelet/config.yaml}  # which kubeadm writes

probes:
  - {name: kubelet, exec: [kubelet, --version], expect: "v${{version}}"}
  - {name: kubeadm, exec: [kubeadm, version, --output=short], expect: "v${{version}}"}
  - {name: kubectl, exec: [kubectl, version, --client], expect: "v${{version}}"}
