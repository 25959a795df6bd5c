#!/usr/bin/env bash
# Does on a node what flanneld does with its VXLAN back end, and prints SUBNET MAC ADDRESS for each IP stack.
# Usage: flannel.sh NIC (NETWORK SUBNET)... With an empty NIC it takes that of the default route.
set -euo pipefail
[[ -d /opt/lab ]] || { echo "flannel.sh runs only on a test host" >&2; exit 1; }
nic=${1:-$(ip -4 route show default | grep -oPm1 'dev \K\S+')}
shift
mtu=$(($(<"/sys/class/net/$nic/mtu") - 50))
settings=""

# Usage: rules TABLE HOOK CHAIN COMMENT RULE...
rules() {
	local comment="-m comment --comment \"flanneld $4\"" rule
	{
		echo "*$1"
		echo ":$3 -"
		"$iptables" -t "$1" -C "$2" -m comment --comment "flanneld $4" -j "$3" 2>/dev/null || echo "-A $2 $comment -j $3"
		for rule in "${@:5}"; do echo "-A $3 ${rule/-j/$comment -j}"; done
		echo COMMIT
	} | "$iptables-restore" --noflush
}

while [[ $# -gt 0 ]]; do
	network=$1 subnet=$2 first=${2%/*}
	shift 2
	if [[ $network == *:* ]]; then
		family=-6 link=flannel-v6.1 iptables=ip6tables multicast=ff00::/8 bits=128
		settings+="FLANNEL_IPV6_NETWORK=$network"$'\n'"FLANNEL_IPV6_SUBNET=${subnet/::\//::1/}"$'\n'
	else
		family=-4 link=flannel.1 iptables=iptables multicast=224.0.0.0/4 bits=32
		settings+="FLANNEL_NETWORK=$network"$'\n'"FLANNEL_SUBNET=${subnet/.0\//.1/}"$'\n'
	fi
	address=$(ip $family -o address show dev "$nic" scope global | grep -oPm1 'inet6? \K[^/]+')
	if ! ip -d link show $link 2>/dev/null | grep -q "local $address dev $nic "; then
		ip link delete $link 2>/dev/null || true
		ip link add $link type vxlan id 1 local "$address" dev "$nic" dstport 8472 nolearning
	fi
	ip link set $link up
	ip address replace "$first/$bits" dev $link
	rules nat POSTROUTING FLANNEL-POSTRTG masq "-m mark --mark 0x4000/0x4000 -j RETURN" \
		"-s $subnet -d $network -j RETURN" "-s $network -d $subnet -j RETURN" "! -s $network -d $subnet -j RETURN" \
		"-s $network ! -d $multicast -j MASQUERADE --random-fully" "! -s $network -d $network -j MASQUERADE --random-fully"
	rules filter FORWARD FLANNEL-FWD forward "-s $network -j ACCEPT" "-d $network -j ACCEPT"
	echo "$subnet $(<"/sys/class/net/$link/address") $address"
done

mkdir -p /run/flannel /etc/cni/net.d
printf '%sFLANNEL_MTU=%d\nFLANNEL_IPMASQ=true\n' "$settings" $mtu >/run/flannel/subnet.env
cat >/etc/cni/net.d/10-flannel.conflist <<END
{
  "name": "cbr0",
  "cniVersion": "0.3.1",
  "plugins": [
    {"type": "flannel", "delegate": {"hairpinMode": true, "isDefaultGateway": true}},
    {"type": "portmap", "capabilities": {"portMappings": true}}
  ]
}
END
