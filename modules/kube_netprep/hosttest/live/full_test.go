//go:build full

package live

import (
	"testing"

	"github.com/stretchr/testify/require"

	"kube_netprep/molecule/lab/kube"
)

func TestAClusterBehindUFWComesToNoHarm(t *testing.T) {
	exercise(t, kube.Start(t, kube.Options{Firewall: kube.UFW, Mode: "iptables"}), 2, 60)
}

// The ipset that release 0.2.0 gave firewalld crashes the nft in kube-proxy's image.
func TestOneRunMendsAClusterOfTheEarlierRelease(t *testing.T) {
	c := kube.Start(t, kube.Options{Firewall: kube.Firewalld, Source: kube.Release(t, "ade91a0"), MayBeBroken: true})
	require.NotEmpty(t, c.Broken())
	c.Playbook(prepare).Succeeded()
	c.Works()
	c.Playbook(prepare, "-e", "kube_netprep_remove_stale=true").Succeeded()
	exercise(t, c, 3, 60)
}
