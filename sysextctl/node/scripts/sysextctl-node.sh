#!/bin/bash
# Updates a node's system extensions, and takes them back. It is /opt/bin/sysextctl-node on a node with
# `updates: patch`. docs/guides/recovery.md is its manual.
#
# It may be killed between any two commands. So each change is one rename, and is on the disk before anything
# depends on it. It needs bash, coreutils, grep, sed, flock, curl, gpg and jq, which may lack regular expressions.
# Gzipped and without comments it must fit in 6 KiB of a config, and a test holds it to that.
#
# A version is written as an image's own SYSEXT_VERSION has it: 1.2.3 or 1.2.3-r1, with no v.
#
# An extension's state is in /var/lib/sysextctl/NAME. Each value is the target of a symbolic link, because a
# link is replaced in one step, and one of under 60 bytes needs no free block on a full disk.
#   good            The last versions that ran, and passed their trial if they had one. The latest is first.
#   rejected        The versions that a rollback left.
#   recalled        The versions that were recalled while the node had them.
#   rolledBackFrom  The version that the last rollback left, until an update moves on.
#   boots           A version on trial, and a + for each of its boots.
#   held            Present while updates are stopped.
#   lastUpdate      When the last update began.
#   lastResult      How it ended: ok, failed or unfinished.
#   lastSuccess     When an update last ended well.
#   serial          For each store, named by a digest of its URL: the highest serial of its index.
#
# Names, versions and the paths made of them hold no space or pattern, and lists of them are split on purpose.
# Variables come from node.conf and from the state, and functions are called by the name of a command.
# shellcheck disable=SC1091,SC2013,SC2015,SC2046,SC2086,SC2154,SC2317,SC2329
export PATH=/usr/bin:$PATH LC_ALL=C
umask 022
shopt -s nullglob
# It sets url, ca, names and auto_rollback.
. /etc/sysextctl/node.conf || exit
run=/run/sysextctl flag=/run/reboot-required
# systemd's name for this CPU: x86-64 or arm64.
arch=$(uname -m | sed 's/_/-/;s/aarch/arm/')

# --- State

say() { echo "${name:+$name: }$*" >&2; }
die() { say "$@"; exit 1; }

# has WORD LIST...: Succeeds if the word is in the list.
has() { [[ $1 && " ${*:2} " == *" $1 "* ]]; }

# put KEY [WORD]...: Stores a value of the state, or without one removes it, and sets the variable.
put() {
  export $1="${*:2}"
  mkdir -p $state || exit
  if [ "$2" ]; then ln -sfn "${*:2}" $state/$1; else rm -f $state/$1; fi && sync $state || exit
}

# Prints the version of each image file.
versions() {
  for file; do
    file=${file##*/} file=${file#"$name"-} file=${file#v}
    echo ${file%-"$arch".raw}
  done
}

on_disk() { versions $dir/$name-*-$arch.raw | sort -V; }

# Succeeds if this version is on the disk, and sets $file to its image.
image() {
  for file in $dir/$name-{v,}$1-$arch.raw; do [ -f $file ] && return; done
}

# Reads where the extension $name stands. $running or $next is empty if nothing is merged, or linked.
# Each extension is loaded in a subshell of its own.
load() {
  dir=/opt/extensions/$name link=/etc/extensions/$name.raw state=/var/lib/sysextctl/$name moved=$run/moved-$name
  for file in "$state"/*; do export "${file##*/}=$(readlink $file)"; done
  # A rollback counts from the rejection, which is its second step.
  has "$rolledBackFrom" $rejected || rolledBackFrom=
  running=$(sed -n s/^SYSEXT_VERSION=//p /usr/lib/extension-release.d/extension-release.$name 2>/dev/null)
  file=$(readlink -e $link) && [ $file -ef $dir/${file##*/} ] && next=$(versions $file)
}

# Succeeds if this version has yet to prove itself. An update leaves what to check beside the image.
untried() { [ "$auto_rollback" ] && [ -e $dir/.trial-$1 ] && ! has "$1" $good; }

# Succeeds if the node may boot this version.
usable() { image $1 && ! has "$1" $rejected $recalled; }

# Records the running version as the last good one.
approve() {
  has $running ${good%% *} || put good $running $(for v in $good; do usable $v && echo $v; done | grep -vxFm2 $running)
}

# Succeeds if there is a version to go back to from the linked one, and sets $v to it.
fallback() {
  for v in $running $good; do [ $v != "$next" ] && usable $v && return; done
  false
}

# Links a version for the next boot. The mark comes first, so that no move is left without its reboot.
move() {
  image $1 && touch $moved && ln -sfn $file $link && sync /etc/extensions || exit
  next=$1
  say "the next boot runs $1"
}

# Rejects the linked and the running version, and links this one. If it is killed between the two, the next
# update does the rest.
go_back() {
  put rolledBackFrom $next
  put rejected $(printf '%s\n' $rejected $next $running | sort -uV | grep -vxF $1)
  move $1
}

# Deletes all images but the running one, the linked one, the last two good ones, and $1.
prune() {
  keep=$(for v in $good; do usable $v && echo $v; done | head -2)
  for v in $(on_disk); do has $v $1 $running $next $keep || { image $v && rm -f $dir/.trial-$v $file; }; done
}

# --- Updates

# Downloads the store's file $1 to $2, if it has at most $3 bytes. S3 reads a bare + as a space.
download() {
  curl -fsSLg ${ca:+--cacert $ca} --connect-timeout 10 -Y1 -y60 --max-filesize $3 -o $2 \
    "$url/$name/${1//+/%2B}" || die "cannot download $1"
}

# Gets the store's index into the current folder, and checks its signature and its serial. All that follows
# reads this copy alone. systemd-sysupdate would fetch another, and would delete images that matter.
check_store() {
  bash /etc/sysextctl/keys.sh $name || die "cannot update the keys"
  for file in SHA256SUMS SHA256SUMS.gpg index.json; do download $file $file 64M; done
  gpg -q --homedir . --no-autostart --keyring /etc/systemd/import-pubring.gpg --trust-model always \
    --verify SHA256SUMS.gpg SHA256SUMS || die "SHA256SUMS has the wrong signature"
  grep -qxF "$(sha256sum index.json)" SHA256SUMS || die "index.json has the wrong hash"
  v=$(jq -e --arg name $name 'select(.name == $name and .formatVersion == 1) | .serial // 0' index.json) ||
    die "index.json has the wrong name or format"
  key=serial$(sha256sum <<<"$url" | head -c16)
  ((v >= key)) || die "refusing an old index: its serial $v is below ${!key}"
  ((v == key)) || put $key $v

  # The transfer says which files this node follows. Of a pattern for revisions, revision 0 is one too.
  stream=$(sed -n 's/^MatchPattern=\(.*\)@v.*/\1/p' /etc/sysupdate.$name.d/*.conf </dev/null | head -1)
  [ "$stream" ] || die "has no transfer in /etc/sysupdate.$name.d"
  for file in $(cut -c67- SHA256SUMS); do
    [[ $file == $stream*-$arch.raw || $file == "${stream%-r}-$arch.raw" ]] && offered+=" $(versions $file)"
    # keys.sh read a manifest of its own, which may have been an earlier one.
    [[ $file != verity-*.crt || -s /etc/verity.d/$file ]] || die "$file is not installed"
  done
}

# Prints the versions in the checked index for which a condition holds, oldest first.
listed() { versions $(jq -r "(.pruned[]?, .images[]) | select(.architecture == \"$arch\" and $1).file" index.json); }

# Sets $newest to the newest sound version, and $newer to the same if it is ahead of the node. A version that
# the node has left by choice is not ahead, and neither is one below that while the store offers it.
choose() {
  # Pruned images have no size. Other minors do not count, though a node that was moved in place has known some.
  order=$(listed ".size and (.file | startswith(\"${stream%-r}\"))")
  # A ~ makes sort put a pre-release before its release.
  has "$next" $order || order=$(printf '%s\n' $order $next |
    sed -E 's/^[0-9.]*[0-9]/&~/;s/~($|\+|-r?[0-9])/\1/' | sort -V | tr -d '~')
  for v in $order; do
    has $v $offered $next && ! has $v $recalled || continue
    has $v $offered && ! has $v $rejected && newest=$v newer=$v
    has $v $next $rejected $good && newer=
  done
}

# Puts a version of the checked index on the disk. It runs in a subshell.
fetch() {
  jq "first(.images[] | select(.file | . == \"$name-$1-$arch.raw\" or . == \"$name-v$1-$arch.raw\"))" index.json >image
  read -r wanted size hash < <(jq -r '"\(.file) \(.size) \(.sha256)"' image)
  prune $1
  trap 'rm -f $dir/.part' EXIT
  if ! sha256sum --status -c <<<"$hash  $dir/$wanted" 2>/dev/null; then
    (($(stat -fc '%a*%S' $dir) > size)) || die "$dir is full"
    download $wanted $dir/.part $size
    sha256sum --status -c <<<"$hash  $dir/.part" || die "$wanted has the wrong hash"
    sync $dir/.part && mv $dir/.part $dir/$wanted || exit
  fi
  [ ! "$auto_rollback" ] || { cp image $dir/.part && sync $dir/.part && mv $dir/.part $dir/.trial-$1; } && sync $dir
}

advance() {
  # A link that leads elsewhere, such as to /dev/null, is someone's choice. One that dangles is mended.
  [[ $next || -L $link && ! -e $link ]] || die "is not installed"
  rm -rf $run/work $dir/.part
  mkdir -m700 $run/work && cd $run/work || exit
  { [ ! "$next" ] || has $next $rejected; } && fallback && move $v
  check_store
  for v in $(listed .recalled); do has $v $running $(on_disk) && ! has $v $recalled && put recalled $recalled $v; done

  # Take back a withdrawn image that the node has not booted. $leave is set if the linked image cannot stay.
  if has "$next" $(listed .withdrawn) && ! has $next $running $good; then
    if fallback; then move $v; else leave=1; fi
  fi
  usable $next || leave=1
  if [ "$held" ]; then
    [ "$leave" ] && die "must leave $next, but is held"
    say "is held"
    return
  fi

  choose
  [ "$leave" ] && newer=$newest
  if [ "$newer" ] && (fetch $newer); then
    move $newer
    put rolledBackFrom
    prune
  else
    [ ! "$leave" ] || { fallback && move $v; } || die "must leave $next, but has no good image"
    [ ! "$newer" ] && say "$next is the newest usable one"
  fi
}

update() {
  put lastResult unfinished
  put lastUpdate $EPOCHSECONDS
  (advance) || { put lastResult failed; exit 1; }
  put lastSuccess $EPOCHSECONDS
  put lastResult ok
}

# --- Trials

# Prints the seconds since the boot. The time of day may jump while a node starts.
now() { cut -d. -f1 /proc/uptime; }

# retry SECONDS PAUSE COMMAND...: Succeeds as soon as the command does.
retry() {
  end=$(($(now) + $1))
  until "${@:3}"; do (($(now) < end)) && sleep $2 || return; done
}

# Succeeds if the unit only waits for its `waitsFor` file.
waits() { file=$(jq -er --arg unit "$1" '.waitsFor[$unit]' $trial) && [ ! -e "$file" ]; }

# Succeeds if the unit has been active for a while, or is not meant to run on this node. systemd calls a
# service active the moment it forks, even if it then crashes.
steady() {
  fact() { systemctl show -P $1 "$unit"; }
  if [ "$(fact ActiveState)" = active ]; then
    (($(now) - $(fact ActiveEnterTimestampMonotonic) / 1000000 >= ${STEADY_SECONDS:-30}))
  else
    waits "$unit" || [[ $(fact LoadState) == masked ||
      $(fact ConditionResult) == no && $(fact ConditionTimestampMonotonic) != 0 ]]
  fi
}

# answers SECONDS TEXT COMMAND...: Succeeds if the command does in time, and prints the text.
answers() { output=$(timeout -k5 $1 "${@:3}" 2>&1 9>&-) && [[ $output == *"$2"* ]]; }

# probe DELAY PERIOD TIMEOUT TEXT KIND ARGUMENT...: Runs a probe as sysextctl/vm/probes.py does.
probe() {
  command=("${@:6}") host=127.0.0.1
  [[ $6 == *:* ]] && host=${6%:*}
  # shellcheck disable=SC2016
  case $5 in
    http) command=(curl -fsSg --noproxy '*' "$6") ;;
    tcp) command=(bash -c 'exec <"/dev/tcp/$0" && { timeout 2 cat; true; }' "${host//[][]}/${6##*:}") ;;
    unit) waits "$6" && return; command=(systemctl is-active "$6") ;;
  esac
  sleep $1
  retry $3 $2 answers $3 "$4" "${command[@]}" || die "the probe ${*:5} failed: ${output::200}"
}

# Succeeds if the linked image is merged, its units run and its probes hold. It runs in a subshell.
examine() {
  trial=$dir/.trial-$next
  [ "$running" = $next ] || die "$next is not merged"
  for unit in $(jq -r '.start[]' $trial); do retry ${START_SECONDS:-300} 2 steady || die "$unit is not running"; done
  probes=$(jq -r '.probes[] | "probe " + ([.delay // 0, .period // 2, (.timeout // 60 | ceil), .expect // "",
    ({exec, http, tcp, unit} | to_entries[] | select(.value | length > 0) | .key, .value)] | flatten | @sh)' $trial) &&
    eval "$probes"
}

# Gives an untried image its trial, and goes back if it fails.
boot() {
  # The unit may be started again before the reboot, as Gardener's agent does.
  untried $next && [[ ! -e $moved || $running == "$next" ]] || return 0
  # An image may hang or crash the node, so count this boot first. A power cut deserves one more try.
  [[ $boots == "$next "* ]] || boots="$next "
  put boots $boots+
  if [[ $boots != *+++ ]] && usable $next && (examine); then
    approve
  else
    say "$next failed its trial"
    # Only a good image is gone back to, and that gets no trial. So the node cannot loop.
    running='' fallback || { put boots; die "has no good image"; }
    go_back $v
    touch $run/reboot
  fi
  put boots
}

# --- By hand

rollback() {
  v=${1#v}
  if (($#)); then
    has "$v" $(on_disk) && ! has $v $next $recalled || die "$v is not on disk, is recalled or is next; see status"
  else
    fallback || die "has no good image; see status"
  fi
  go_back $v
}

hold() { put held 1; }
unhold() { put held; }

# --- Reports. Each prints one extension.

json() {
  untried $next && trial=1
  export name running next trial
  disk=$(on_disk | xargs) jq -n 'def list: . // "" | split(" "); def time: if . then tonumber else . end;
    env | map_values(if . == "" then null else . end) | {name, running, next, onTrial: (.trial != null),
    onDisk: .disk | list, held: (.held != null), rejected: .rejected | list, recalled: .recalled | list,
    rolledBackFrom, lastUpdate: .lastUpdate | time, lastResult, lastSuccess: .lastSuccess | time}'
}

status() {
  json | jq -r '.name, (del(.name) | (.lastUpdate, .lastSuccess) |= (numbers |= todate) | to_entries[]
    | "  \(.key): \(.value | arrays |= join(" ") | if . == "" or . == null then "-" else . end)")'
}

metrics() {
  metric() { echo "sysextctl_$1{extension=\"$name\"$3} ${2:-0}"; }
  metric extension_info 1 ",running=\"$running\",next=\"$next\""
  metric extension_pending "$([ "$running" = "$next" ] || echo 1)"
  metric extension_held $held
  metric extension_rolled_back ${rolledBackFrom:+1}
  metric extension_recalled "$(has "$running" $recalled && echo 1)"
  metric update_failed "$(has "$lastResult" failed unfinished && echo 1)"
  metric update_timestamp_seconds $lastUpdate
  metric update_success_timestamp_seconds $lastSuccess
}

pending() { [[ -e $moved && $running != "$next" ]] && echo 1; }

# each COMMAND...: Runs it for each chosen extension. One's failure does not keep the others from their turn.
each() {
  failed=0
  for name in $names; do (load; "$@") || failed=1; done
  return $failed
}

# Asks for a reboot if a moved link needs one, or takes the request back, and writes the metrics.
announce() {
  # Others write the flag too. It is ours only while it has the time that we gave it.
  if [ "$(each pending)" ]; then
    [ -e $flag ] || touch -d '-1 sec' $run/asked $flag
  elif [ -e $run/asked ]; then
    [ $flag -nt $run/asked ] || rm -f $flag
    rm $run/asked
  fi
  each metrics | sort >$run/metrics/new && mv $run/metrics/new $run/metrics/sysextctl.prom
}

# act VERB [NAME [VERSION]]: Changes the extension, unless another is named.
act() {
  [ "${2:-$name}" = $name ] || return 0
  usable $running && ! untried $running && approve
  $1 "${@:3}"
}

# --- The command line

case $#:$1:$2 in
  1:status:) each status; exit ;;
  2:status:--json) each json | jq -s '{extensions: .}'; exit ;;
  1:update: | 1:boot:) ;;
  [23]:rollback:* | 2:hold:* | 2:unhold:*) [[ $2 != *' '* ]] && has "$2" $names || die "'$2' is not one of: $names" ;;
  *)
    say "usage: sysextctl-node status [--json] | update | rollback NAME [VERSION] | hold NAME | unhold NAME"
    has "$1" -h --help || exit 2
    exit ;;
esac
mkdir -p $run/metrics && exec 9>$run/lock || die "run this as root"
flock -n 9 || { say "waiting for an update or a trial"; flock -w 3600 9; } || exit
trap announce EXIT
# A trial takes minutes, and the metrics should not be missing meanwhile.
[ $1 = boot ] && announce
each act "$@"
[ $1 = boot ] && [ -e $run/reboot ] && rm $run/reboot && { systemctl reboot || exit; }
exit $failed
