#!/usr/bin/env bash
# Gives node number N a pod, by the real CNI plugins, and joins it to the other nodes by VXLAN as flannel would.
# Usage: overlay.sh N PORT ADDRESS-OF-NODE-1 ADDRESS-OF-NODE-2...
set -euo pipefail
[[ -d /opt/lab ]] || { echo "overlay.sh runs on lab nodes only" >&2; exit 1; }
self=$1 port=$2
shift 2
mtu=$(($(</sys/class/net/eth0/mtu) - 50))
mac() { printf '02:f1:00:00:00:%02x' "$1"; }

ip link add flannel.1 address "$(mac "$self")" mtu $mtu up type vxlan id 1 local "${!self}" dev eth0 dstport "$port" nolearning
ip address add "10.244.$self.0/32" dev flannel.1
for ((n = 1; n <= $#; n++)); do
	((n != self)) || continue
	bridge fdb add "$(mac $n)" dev flannel.1 dst "${!n}"
	ip neighbour add "10.244.$n.0" lladdr "$(mac $n)" dev flannel.1
	ip route add "10.244.$n.0/24" via "10.244.$n.0" dev flannel.1 onlink
done

ip netns add pod
CNI_COMMAND=ADD CNI_CONTAINERID=pod CNI_NETNS=/run/netns/pod CNI_IFNAME=eth0 CNI_PATH=/usr/lib/cni /usr/lib/cni/bridge <<END
{"cniVersion": "1.0.0", "name": "pods", "type": "bridge", "bridge": "cni0", "isDefaultGateway": true, "hairpinMode": true,
 "mtu": $mtu, "ipam": {"type": "host-local", "subnet": "10.244.$self.0/24", "dataDir": "/run/cni-addresses"}}
END
ip -netns pod link set eth0 gso_max_segs 1

# The server answers with the number of bytes that it was sent.
nsenter --net=/run/netns/pod socat -t 60 TCP-LISTEN:8080,fork,reuseaddr,backlog=64 'EXEC:wc -c' </dev/null >/dev/null 2>&1 &
timeout 60 nsenter --net=/run/netns/pod sh -c 'until grep -q ":1F90 " /proc/net/tcp; do sleep 0.05; done'
