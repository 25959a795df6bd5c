package plan_test

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/modules/kube_netprep/internal/catalog"
	"kube_netprep/modules/kube_netprep/internal/finding"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/plan"
	pt "kube_netprep/modules/kube_netprep/internal/plan/plantest"
	"kube_netprep/modules/kube_netprep/internal/result"
	"kube_netprep/modules/kube_netprep/internal/spec"
)

var update = flag.Bool("update", false, "rewrite the golden plans")

type goldenCase struct {
	args pt.Args
	host pt.Trait
}

func goldenCases(t *testing.T) map[string]goldenCase {
	vip := func(method string) pt.Args {
		return pt.Args{
			"kube_proxy_mode": "nftables", "kube_vip_enabled": true, "kube_vip_lb_enable": true, "kube_vip_lb_fwdmethod": method, "bridge_netfilter": false,
		}
	}
	cases := map[string]goldenCase{
		"el10":                 {nil, pt.EnterpriseLinux10},
		"el10-calico":          {pt.Args{"kube_network_plugin": "calico"}, pt.EnterpriseLinux10},
		"el10-ipvs-refused":    {pt.Args{"kube_proxy_mode": "ipvs", "manage_packages": false}, pt.EnterpriseLinux10},
		"el10-calico-nftables": {pt.Args{"kube_network_plugin": "calico", "network_dataplane": "nftables", "kube_proxy_mode": "nftables"}, pt.EnterpriseLinux10},
		"k3s-defaults":         {args: pt.Args{"kube_installer": "k3s"}},
		"rke2-defaults":        {args: pt.Args{"kube_installer": "rke2"}},
		"kube-vip-local":       {args: vip("local")},
		"kube-vip-masquerade":  {args: vip("masquerade")},
		"kubespray-defaults":   {args: pt.Args{"kube_proxy_mode": "ipvs", "kube_network_plugin": "calico", "enable_nodelocaldns": true}},
		"kube-router-as-proxy": {args: pt.Args{"kube_network_plugin": "kube-router", "kube_router_run_service_proxy": true}},
		"preflight-1.29": {
			pt.Args{"kube_version": "1.29", "kube_proxy_mode": "nftables", "kube_network_plugin": "macvlan", "kubeadm_ignore_preflight_errors": "Swap"},
			func(f *node.Facts) { f.Kubernetes.KubeletPort = &node.Process{PID: 700, Name: "kubelet"} },
		},
		"dual-stack-advertised-route": {pt.Args{"kube_proxy_remove": true, "ipv6_stack": true}, func(f *node.Facts) {
			f.Network.AdvertisedLinks = []string{"eth0.100"}
			pt.Sysctl("net.ipv6.conf.eth0/100.accept_ra", "1")(f)
		}},
	}
	for _, mode := range node.Modes {
		cases["mode-"+string(mode)] = goldenCase{args: pt.Args{"kube_proxy_mode": string(mode)}}
	}
	schema, err := spec.Load("options.json")
	require.NoError(t, err)
	for _, plugin := range schema.Properties.Named("kube_network_plugin").Choices() {
		// Without kube-proxy, a plugin's plan shows its own needs alone.
		cases["plugin-"+plugin] = goldenCase{args: pt.Args{"kube_network_plugin": plugin, "kube_proxy_remove": true}}
		for _, variant := range catalog.Variants(plugin)[1:] {
			cases["plugin-"+plugin+"-"+variant.Dataplane] = goldenCase{args: pt.Args{"kube_network_plugin": plugin, "network_dataplane": variant.Dataplane, "kube_proxy_remove": true}}
		}
	}
	return cases
}

func TestGoldenPlans(t *testing.T) {
	for name, c := range goldenCases(t) {
		t.Run(name, func(t *testing.T) {
			facts := pt.Host()
			if c.host != nil {
				c.host(facts)
			}
			got, path := render(outcome(plan.Make(pt.Options(t, c.args), facts))), filepath.Join("testdata", name+".golden")
			if *update {
				require.NoError(t, os.WriteFile(path, []byte(got), 0o644))
			}
			want, err := os.ReadFile(path)
			require.NoError(t, err)
			assert.Equal(t, string(want), got, "if the change is meant, run: go test -update")
		})
	}
}

// render shows the result that check mode returns.
func render(d *result.Outcome) string {
	text := fmt.Sprintf("proxy_mode: %s (%s)\nipvs_required: %t\nipvs_users: %v\nignore_preflight_errors: %v\n",
		d.Mode, d.Reason, d.IPVSRequired, d.IPVSUsers, d.IgnorePreflight)
	for _, f := range d.Findings {
		text += fmt.Sprintf("\n%s %s: %s\n  Fix: %s\n", f.Severity, f.Code, f.Message, f.Fix)
	}
	if finding.Fail(d.Findings) {
		return text
	}
	text += "\n"
	for _, action := range d.Actions {
		text += string(action.Kind) + " " + action.Name
		switch {
		case action.Kind == node.KindSysctl && action.Before == nil:
			text += ": null -> " + *action.After
		case action.Kind == node.KindSysctl:
			text += fmt.Sprintf(": %q -> %s", *action.Before, *action.After)
		case action.Kind == node.KindFile:
			text += strings.ReplaceAll("\n"+strings.TrimSpace(strings.ReplaceAll(*action.After, "\n\n", "\n")), "\n", "\n    ")
		}
		text += "\n"
	}
	return text
}
