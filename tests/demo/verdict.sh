#!/bin/sh
# Usage: unshare --mount verdict.sh HOST ROOT IMAGE
# Prints whether the real systemd-sysext merges IMAGE, which holds usr/marker, over a copy of HOST in ROOT.
set -eu
mount -t tmpfs tmpfs /run
mount -t tmpfs tmpfs "$2"
mount --make-shared "$2"
cp -a "$1/." "$2"
mkdir -p "$2/var/lib/extensions" "$2/opt"
cp "$3" "$2/var/lib/extensions/"
systemd-sysext --root="$2" merge >&2 || true # Its status does not tell a merge from a skip.
if [ -e "$2/usr/marker" ]; then echo merged; else echo refused; fi
