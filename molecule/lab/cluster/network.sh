#!/usr/bin/env bash
# Builds a node's network: the pods a, b and client on a bridge, and another machine, outside.
# Usage: network.sh (POD-PREFIX LAN-PREFIX /BITS SERVICE-RANGE)...
set -euo pipefail
[[ -d /opt/lab ]] || { echo "network.sh runs only on a test host" >&2; exit 1; }
pods=(a b client)
declare -A setup

# Commands are gathered for each namespace, since starting a program is slow under emulation.
add() { setup[$1]+=$2$'\n'; }

plug() {
	add node "netns add $1"
	add node "link add to-$1 up $2 type veth peer name eth0 netns $1"
	add "$1" "link set lo up"
	add "$1" "link set eth0 up"
}

add node "link add cni0 address 02:00:00:00:00:01 up type bridge"
for pod in "${pods[@]}"; do plug "$pod" "master cni0"; done
plug outside ""

while [[ $# -gt 0 ]]; do
	pod_prefix=$1 lan=$2 bits=$3 services=$4
	shift 4
	[[ $lan != *:* ]] || bits+=" nodad"
	add node "address add ${pod_prefix}1$bits dev cni0"
	add node "address add ${lan}1$bits dev to-outside"
	add node "route add $services via ${lan}2"
	add outside "address add ${lan}2$bits dev eth0"
	add outside "route add default via ${lan}1"
	for i in "${!pods[@]}"; do
		add "${pods[i]}" "address add $pod_prefix$((i + 2))$bits dev eth0"
		add "${pods[i]}" "route add default via ${pod_prefix}1"
	done
done

ip -batch - <<<"${setup[node]}"
for space in "${pods[@]}" outside; do ip -netns "$space" -batch - <<<"${setup[$space]}"; done

# A server answers with its name.
for pod in a b; do
	echo "$pod" >"/run/pod-$pod"
	nsenter --net="/run/netns/$pod" socat -U TCP6-LISTEN:8080,fork,reuseaddr,backlog=64,ipv6only=0 "OPEN:/run/pod-$pod" \
		</dev/null >/dev/null 2>&1 &
done
