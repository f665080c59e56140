#!/bin/bash
# Brings the node's keyring and verity certificates up to date from one extension's folder in the store.
# fetch.sh and sysextctl-node run it. docs/guides/signing.md describes key handovers.
#
# Usage: keys.sh URL CA NAME
#   URL   The store.
#   CA    A file of certificates to trust in place of the system's, or empty.
#   NAME  The extension.
#
# Exits with 1 if the server is away, and with 2 if a signature or a hash is wrong.
url=$1 ca=$2 name=$3 ring=/etc/systemd/import-pubring.gpg seen=/etc/sysextctl/handover
[ "$ca" ] && export CURL_CA_BUNDLE=$ca
tmp=$(mktemp -d) && cd "$tmp" || exit
trap 'rm -r "$tmp"' EXIT

get() { curl -fsSLg -m 60 "$url/$name/$1" -o "$1" || exit 1; }

# Succeeds if a key in the node's keyring made the signature $1 of the file $2.
signed() { gpg -q --batch --homedir . --no-autostart --no-default-keyring --keyring $ring --trust-model always --verify "$@"; }

# The manifest cannot be verified yet, since a new key may have signed it. Each handover has its own signature.
get SHA256SUMS
if grep -q ' key-handovers$' SHA256SUMS; then
  get key-handovers
  # A line holds a serial number, the new keyring, and a signature of both.
  while read -r n keys sig; do
    # Follow each handover only once, so that an old one cannot bring a retired key back.
    [ "$n" -gt "$(cat $seen || echo 0)" ] || continue
    # Follow it only if a key that the node trusts now has signed it.
    { base64 -d <<<"$sig" >n.sig && signed n.sig - <<<"sysextctl handover $n $keys"; } || continue
    base64 -d <<<"$keys" >$ring.new && sync $ring.new && mv $ring.new $ring && echo "$n" >$seen || exit 1
    echo "followed key handover $n"
  done <key-handovers 2>/dev/null
fi

# Install the verity certificates that the manifest lists, once its signature and their hashes are checked.
grep ' verity-[0-9a-f]*.crt$' SHA256SUMS >certs || exit 0
get SHA256SUMS.gpg
signed SHA256SUMS.gpg SHA256SUMS || exit 2
while read -r _ file; do get "$file"; done <certs
sha256sum --quiet -c certs && install -CDm644 -t /etc/verity.d verity-*.crt && sync /etc/verity.d/* || exit 2
