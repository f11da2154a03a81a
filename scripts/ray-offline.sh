#!/usr/bin/env bash
# Runs a command that starts Ray 2.54, cut off from every network but its own loopback.
# Usage: scripts/ray-offline.sh COMMAND...   It needs iproute2, and root or user namespaces.
set -euo pipefail

if [ $# -eq 0 ]; then
    echo "usage: $0 COMMAND..." >&2
    exit 2
fi

# Short, because the paths of Ray's Unix sockets go below it.
scratch=$(mktemp -d /tmp/ray.XXXXXX)
trap 'rm -rf "$scratch"' EXIT

# Left alone, Ray asks cloud metadata servers where it runs, unless the home folder describes the cluster;
printf '{}\n' >"$scratch/ray_bootstrap_config.yaml"
export HOME=$scratch
# reports its usage;
export RAY_USAGE_STATS_ENABLED=0
# and aims a socket at a public DNS server to learn its own address.
export RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0

# Gloo, which the race uses, looks up its peers' names.
echo 'nameserver 127.0.0.1' >"$scratch/resolv.conf"

export RAY_TMPDIR=$scratch GLOO_SOCKET_IFNAME=lo
unset RAY_ADDRESS

namespaces=(--net --pid --mount-proc --kill-child)
[ "$(id -u)" -eq 0 ] || namespaces+=(--map-root-user)
# The inner shell stays as process 1. When it ends, so does every process that Ray left.
# shellcheck disable=SC2016
setpriv --pdeathsig KILL unshare "${namespaces[@]}" bash -ec '
    ip link set lo up
    [ ! -e /etc/resolv.conf ] || mount --bind "$HOME/resolv.conf" /etc/resolv.conf
    "$@"
    exit' ray-offline "$@"
