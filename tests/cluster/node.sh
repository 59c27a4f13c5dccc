#!/bin/sh
# The first process of a node, in namespaces of its own: node.sh NAME ADDRESS HOSTS [FOLDER_UNDER_TMP ...]
# Its disk is an empty /tmp that no other node can see. Everything else is read-only, so nothing can be shared.
set -eu
name=$1 address=$2 hosts=$3
shift 3

hostname "$name"
ip link set lo up
ip address add "$address/32" dev lo

findmnt --raw --noheadings --output TARGET | grep -v -e '^/proc' -e '^/sys' | while read -r target; do
    mount -o remount,bind,ro "$(printf '%b' "$target")" 2>/dev/null || true
done
cd /tmp
mount -t tmpfs disk /tmp
mount -t tmpfs shm /dev/shm
for folder; do  # programs that lie in the old /tmp, which is still our working directory
    mkdir -p "/tmp/$folder"
    mount --no-canonicalize --bind -o ro "$folder" "/tmp/$folder"
done

mkdir /tmp/etc /tmp/user
printf '%s\n' "$hosts" >/tmp/etc/hosts
printf 'passwd: files\ngroup: files\nhosts: files\n' >/tmp/etc/nsswitch.conf
mount --bind /tmp/etc/hosts /etc/hosts
mount --bind /tmp/etc/nsswitch.conf /etc/nsswitch.conf
echo '{}' >/tmp/user/ray_bootstrap_config.yaml  # without it, Ray's head asks cloud metadata addresses where it is

echo ready
cat >/dev/null  # until the tests end, however they end; the kernel then kills every process of the node
exit
