#!/bin/sh
# Usage: unshare --mount merge.sh ROOT COMMAND IMAGE...
# Merges the images over a minimal OS tree in ROOT, and runs COMMAND there. Nothing outlives the mount namespace.
set -eu
root=$1
command=$2
shift 2

mount -t tmpfs tmpfs /run
mount -t tmpfs tmpfs "$root"
mount --make-shared "$root" # systemd-sysext mounts in a namespace of its own, from which this must propagate.
mkdir -p "$root/usr/lib" "$root/opt" "$root/etc" "$root/var/lib/extensions"
printf 'NAME="Stand-in"\nID=flatcar\nSYSEXT_LEVEL=1.0\nVERSION_ID=0\n' >"$root/usr/lib/os-release"

for image; do
    cp "$image" "$root/var/lib/extensions/$(basename "$(dirname "$image")").raw"
done
systemd-sysext --root="$root" merge >&2

cd "$root"
sh -ec "$command"
