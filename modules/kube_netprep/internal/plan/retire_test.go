package plan_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"kube_netprep/modules/kube_netprep/internal/format/sysctlconf"
	"kube_netprep/modules/kube_netprep/internal/node"
	pt "kube_netprep/modules/kube_netprep/internal/plan/plantest"
)

const (
	retries   = "net.ipv4.tcp_syn_retries"
	redirects = "net.ipv4.conf.all.accept_redirects"
	acceptRA  = "net.ipv6.conf.eth0.accept_ra"
)

type record = node.Owned

// held records a key and gives it a live value.
func held(live string, r record) pt.Trait {
	return func(f *node.Facts) {
		if r.NeededBy == nil {
			r.NeededBy = []string{"additional_sysctl"}
		}
		r.Kind = node.KindSysctl
		f.Record.Owned = append(f.Record.Owned, r)
		pt.Sysctl(r.Name, live)(f)
	}
}

func otherFile(content string) pt.Trait {
	return func(f *node.Facts) {
		f.SysctlConfig = sysctlconf.New(map[string]string{"/etc/sysctl.d/50-site.conf": content})
	}
}

func TestWhereASysctlGoesOnReset(t *testing.T) {
	ours := record{Name: retries, Value: "3", Original: new("6")}
	forwarding := record{Name: sysctlconf.ForwardIPv4, Value: "1", Original: new("0")}
	hardened := forwarding
	hardened.SideEffects = map[string]string{redirects: "0"}
	ipv6 := held("1", record{Name: sysctlconf.ForwardIPv6, Value: "1", Original: new("0")})
	route := held("2", record{Name: acceptRA, Value: "2", Original: new("1"), NeededBy: []string{"ipv6-default-route"}})
	ports := record{Name: sysctlconf.ReservedPorts, Value: "30000-32767", Original: new("22,30080")}

	for name, c := range map[string]struct {
		host []pt.Trait
		want []string
	}{
		"to its original":          {[]pt.Trait{held("3", ours)}, []string{retries + "=6"}},
		"to what other files say":  {[]pt.Trait{held("3", ours), otherFile(retries + "=5")}, []string{retries + "=5"}},
		"no longer ours":           {[]pt.Trait{held("4", ours)}, nil},
		"never changed by us":      {[]pt.Trait{held("3", record{Name: retries, Value: "3", Original: new("3")}), otherFile(retries + "=5")}, nil},
		"a change was cut off":     {[]pt.Trait{held("2", record{Name: retries, Value: "3", Pending: true, Previous: new("2"), Original: new("6")})}, []string{retries + "=6"}},
		"an image has no original": {[]pt.Trait{held("3", record{Name: retries, Value: "3"}), held("1", record{Name: sysctlconf.ForwardIPv4, Value: "1"})}, []string{sysctlconf.ForwardIPv4 + "=0"}},
		"side effects":             {[]pt.Trait{held("1", hardened), pt.Sysctl(redirects, "0")}, []string{sysctlconf.ForwardIPv4 + "=0", redirects + "=0"}},
		"side effects, resumed":    {[]pt.Trait{held("0", hardened), pt.Sysctl(redirects, "1")}, []string{redirects + "=0"}},
		"forwarding before RA":     {[]pt.Trait{route, ipv6}, []string{sysctlconf.ForwardIPv6 + "=0", acceptRA + "=1"}},
		"RA stays with forwarding": {[]pt.Trait{route, ipv6, otherFile(sysctlconf.ForwardIPv6 + "=1")}, nil},
		"libvirt":                  {[]pt.Trait{held("1", forwarding), func(f *node.Facts) { f.Network.Links = []node.Link{{Name: "virbr0"}} }}, nil},
		"only our ports":           {[]pt.Trait{held("22,8080,30000-32767", ports), otherFile(sysctlconf.ReservedPorts + "=31000")}, []string{sysctlconf.ReservedPorts + "=22,8080,30080,31000"}},
	} {
		t.Run(name, func(t *testing.T) {
			var got []string
			for _, action := range decide(t, pt.Args{"state": "absent"}, c.host...).Actions() {
				got = append(got, action.Name+"="+*action.After)
			}
			assert.Equal(t, c.want, got)
		})
	}
}

func TestALiveNodeKeepsOnlyValuesThatTheKernelTook(t *testing.T) {
	kept := func(live string, r record) *record {
		return finalRecord(decide(t, nil, pt.Running(node.IPTables), held(live, r))).Owned.Sysctl(retries)
	}
	assert.Equal(t, "3", kept("6", record{Name: retries, Value: "3"}).Value, "drift is no reason to drop it")
	assert.Equal(t, "3", kept("3", record{Name: retries, Value: "3", Pending: true}).Value)
	assert.Equal(t, "2", kept("2", record{Name: retries, Value: "bad", Pending: true, Previous: new("2")}).Value)
	assert.Nil(t, kept("6", record{Name: retries, Value: "bad", Pending: true}))
}

func TestAnAcceptRAStaysUntilReset(t *testing.T) {
	p := decide(t, nil, held("2", record{Name: acceptRA, Value: "2", Original: new("1"), NeededBy: []string{"ipv6-default-route"}}))
	assert.NotNil(t, finalRecord(p).Owned.Sysctl(acceptRA))
}

func TestAHostWithoutEphemeralPortsGetsThemBackBeforeAnyDownload(t *testing.T) {
	for live, want := range map[string]list{
		"30000-65535": {node.StateFile, sysctlconf.ReservedPorts, "iptables"},
		"30000-40000": {"iptables", "nf_tables", "nft_compat"},
	} {
		actions := decide(t, nil, held(live, record{Name: sysctlconf.ReservedPorts, Value: live, Original: new("")})).Actions()
		assert.Equal(t, want, list{actions[0].Name, actions[1].Name, actions[2].Name}, live)
	}
}
