#!/usr/bin/env bash
# Lays node number N out as a plugin would, with pods that are bare namespaces. No program of Kubernetes runs.
# Usage: imitation.sh flannel|calico|canal|kube-router N PODS ADDRESS-OF-NODE-1 ADDRESS-OF-NODE-2...
set -euo pipefail
[[ -d /opt/lab ]] || { echo "imitation.sh runs on lab nodes only" >&2; exit 1; }
plugin=$1 self=$2 pods=$3
shift 3
mac() { printf '02:f1:00:00:00:%02x' "$1"; }
bridge="" tunnel=flannel.1 id=1 port=8472 bits=24 own=10.244.$self
case $plugin in
flannel) bridge=cni0 ;;
calico) tunnel=vxlan.calico id=4096 port=4789 bits=26 ;;
kube-router) bridge=kube-bridge tunnel="" ;;
esac

echo 1 >/proc/sys/net/ipv4/ip_forward
mkdir -p /etc/kubernetes /var/lib/cni/results /run/flannel /run/imitation
touch /etc/kubernetes/kubelet.conf
cp "$(command -v socat)" /run/imitation/kubelet
/run/imitation/kubelet TCP-LISTEN:10250,fork,reuseaddr EXEC:true </dev/null >/dev/null 2>&1 &
[[ $tunnel != flannel.1 ]] || printf 'FLANNEL_NETWORK=10.244.0.0/16\nFLANNEL_SUBNET=%s.1/24\n' "$own" >/run/flannel/subnet.env

{
	if [[ -n $tunnel ]]; then
		echo "link add $tunnel address $(mac "$self") mtu 1450 up type vxlan id $id local ${!self} dev eth0 dstport $port nolearning"
		echo "address add $own.0/32 dev $tunnel"
	fi
	[[ -z $bridge ]] || printf 'link add %s address 02:f2:00:00:00:01 up type bridge\naddress add %s.1/24 dev %s\n' $bridge "$own" $bridge
	[[ $plugin != calico ]] || echo "route add blackhole $own.0/$bits proto 80"
	for ((n = 1; n <= $#; n++)); do
		((n != self)) || continue
		if [[ -n $tunnel ]]; then
			echo "neighbour add 10.244.$n.0 lladdr $(mac $n) dev $tunnel"
			echo "route add 10.244.$n.0/$bits via 10.244.$n.0 dev $tunnel onlink"
		else
			echo "route add 10.244.$n.0/$bits via ${!n} proto 17"
		fi
	done
} | ip -batch -
for ((n = 1; n <= $#; n++)); do
	[[ -z $tunnel ]] || ((n == self)) || echo "fdb add $(mac $n) dev $tunnel dst ${!n}"
done | bridge -batch -

# The neighbour entries are permanent, since all nodes share one kernel, whose table has room for 1,024 learned ones.
for ((n = 1; n <= pods; n++)); do
	address=$own.$((n + 1)) hardware=$(printf '02:f3:00:00:00:%02x' $n)
	if [[ -n $bridge ]]; then
		link=veth$n place="master $bridge" gateway=$own.1 far=02:f2:00:00:00:01 length=24 route=""
	else
		link=$(printf 'cali%011x' $n) place="address ee:ee:ee:ee:ee:ee" gateway=169.254.1.1 far=ee:ee:ee:ee:ee:ee length=32 route="route add $address dev $link"
	fi
	ip -batch - <<-END
		netns add cni-$n
		link add $link mtu 1450 up $place type veth peer name eth0 address $hardware mtu 1450 netns cni-$n
		neighbour add $address lladdr $hardware dev ${bridge:-$link}
		$route
	END
	ip -netns cni-$n -batch - <<-END
		link set eth0 up
		address add $address/$length dev eth0
		neighbour add $gateway lladdr $far dev eth0
		route add default via $gateway dev eth0 onlink
	END
	printf '{"cniArgs": [["K8S_POD_NAMESPACE", "team-%d"], ["K8S_POD_NAME", "app-%d"]], "result": {"interfaces": [{"name": "%s"}, {"sandbox": "/var/run/netns/cni-%d"}]}}' \
		$n "$self" "$link" $n >/var/lib/cni/results/pods-$n-eth0
done
timeout 60 sh -c 'until grep -q ":280A " /proc/net/tcp; do sleep 0.05; done'
