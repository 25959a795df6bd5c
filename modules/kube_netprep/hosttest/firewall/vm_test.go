//go:build vm && full

package firewall_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/molecule/lab"
	"kube_netprep/molecule/lab/cluster"
)

// One VM is set up as Enterprise Linux is, and the other as Ubuntu is. The test itself reaches each over SSH.
func TestVMKeepsItAllOverAReboot(t *testing.T) {
	for _, c := range []struct {
		product
		manager, setUp string
	}{
		{firewalld, "NetworkManager", `printf '[keyfile]\nunmanaged-devices=interface-name:eth0;interface-name:to-*;interface-name:cni0\n' >/etc/NetworkManager/conf.d/lab.conf
systemctl disable ufw; systemctl enable --now firewalld
` + lab.Until("firewall-cmd -q --state")},
		{ufw, "systemd-networkd", `systemctl disable --now firewalld NetworkManager; ufw allow 22/tcp; ufw --force enable
printf '[Match]\nName=eth0 to-* cni0\n[Link]\nUnmanaged=yes\n' >/etc/systemd/network/10-lab.network
printf '[Match]\nType=ether\n[Network]\nDHCP=ipv4\n' >/etc/systemd/network/20-wired.network; systemctl enable --now systemd-networkd`},
	} {
		t.Run(c.name, func(t *testing.T) {
			h := lab.VM(t, lab.With("firewalld", "network-manager", "tools", "ufw"))
			h.Sh(c.setUp)
			// In ipvs mode a load balancer's port is the host's own, and so is the site's to open.
			h.Sh(fmt.Sprintf(c.open, 80))
			args := lab.Args{
				"kube_proxy_mode": "ipvs", "kube_network_plugin": "calico", "additional_modules": "bridge,br_netfilter", "bridge_netfilter": true,
				// The test's pod is on a bridge, and not on an interface of Calico.
				"additional_flows": lab.Args{"protocol": "tcp", "ports": "1-29999", "from": "pods"},
				"kube_pods_subnet": "10.244.0.0/16", "cluster_nodes": "10.0.2.15", "cluster_clients": "192.168.50.0/24",
				"manage_firewall": true, "manage_network_manager": true,
			}
			requireReady(t, h.MustApply(args))

			h.Reboot()
			h.Sh("systemctl is-system-running --wait >/dev/null || true; systemctl is-active kube_netprep-nodeports " + c.name + " " + c.manager)
			result := h.MustApply(args)
			requireReady(t, result)
			require.True(t, result.Ready)
			assert.False(t, result.Changed, "%v", result.Actions)

			h.Sh(`ip link add cali0a1b up type veth peer name pod0; ip link set pod0 up; ip route add 10.244.9.5 dev cali0a1b
ip link add vxlan.calico up type vxlan id 4096 dstport 4789; ip address add 10.244.9.0/32 dev vxlan.calico
ip route add 10.244.8.0/26 via 10.244.8.0 dev vxlan.calico onlink`)
			const plugin = "ip route list root 10.244.8.0/23; ip -4 -brief address show vxlan.calico"
			before := h.Sh(plugin)
			// The VM has no udev, and both managers wait for it to announce an interface unless /sys is read-only.
			h.Sh("mount -o remount,ro /sys; systemctl restart " + c.manager)
			// The pod's own end is the twin, which the manager does take.
			h.Sh(lab.Until(map[string]string{
				"NetworkManager":   "nmcli -g GENERAL.NM-MANAGED device show cali0a1b | grep -qx no && nmcli -g GENERAL.NM-MANAGED device show pod0 | grep -qx yes",
				"systemd-networkd": "networkctl list cali0a1b | grep -q unmanaged && networkctl list pod0 | grep -q configur",
			}[c.manager]))
			assert.Equal(t, before, h.Sh(plugin))
			h.Sh("ip link del cali0a1b; mount -o remount,rw /sys")

			node := cluster.Start(t, cluster.IPv4).Join(h)
			node.StartProxy(result.KubeProxyConfig)
			node.AssertServes()

			const nodePort = "ip netns exec outside socat -u TCP:192.168.50.1:30011,connect-timeout=5 -"
			h.Sh(nodePort)
			h.MustApply(args.With(lab.Args{"cluster_clients": "203.0.113.0/24", "remove_stale": true}))
			_, err := h.Try(nodePort)
			assert.Error(t, err, "the outside is no longer a client")
		})
	}
}
