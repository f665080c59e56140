#!/bin/sh
# Usage: baseline.sh KUBERNETES_RELEASE_URL CNI_ARCHIVE_URL [MKSQUASHFS_OPTION...]
# Builds kubernetes.raw in the current folder, one step after another, as a shell-scripted bakery does.
set -eu
kubernetes=$1
cni=$2
shift 2

mkdir -p tree/usr/bin tree/usr/local/bin/cni tree/usr/lib/extension-release.d
for program in kubelet kubeadm kubectl; do
    curl -fsS -o "tree/usr/bin/$program" "$kubernetes/bin/linux/amd64/$program"
    digest=$(curl -fsS "$kubernetes/bin/linux/amd64/$program.sha256")
    echo "$digest  tree/usr/bin/$program" | sha256sum --quiet -c
    chmod 755 "tree/usr/bin/$program"
done

curl -fsS -O "$cni"
curl -fsS "$cni.sha256" | sha256sum --quiet -c
tar -xzf "${cni##*/}" -C tree/usr/local/bin/cni

printf 'ID=_any\nARCHITECTURE=x86-64\n' >tree/usr/lib/extension-release.d/extension-release.kubernetes
mksquashfs tree kubernetes.raw -all-root -noappend -quiet -no-progress "$@"
sha256sum kubernetes.raw >SHA256SUMS
