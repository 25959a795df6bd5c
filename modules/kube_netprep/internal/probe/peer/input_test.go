package peer

import (
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"

	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/profile"
)

func TestAnIPStackWithoutANodeAddressIsAGap(t *testing.T) {
	untested := func(addresses ...string) []string {
		dual := &profile.Profile{Options: node.Options{IPv4: true, IPv6: true, NodeAddresses: lists.Map(addresses, netip.MustParseAddr)}}
		gaps := lists.Where(InputOf(dual, &node.Facts{}, false).Gaps, func(gap Gap) bool { return gap.Stack != "" })
		return lists.Map(gaps, func(gap Gap) string { return gap.Stack })
	}
	assert.Empty(t, untested("192.0.2.1", "2001:db8::1"))
	assert.Equal(t, []string{"IPv6"}, untested("192.0.2.1"))
	assert.Equal(t, []string{"IPv4"}, untested("2001:db8::1"))
}
