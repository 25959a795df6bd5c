package spec

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"kube_netprep/modules/kube_netprep/internal/ansible"
	"kube_netprep/modules/kube_netprep/internal/format/sysctlconf"
	"kube_netprep/modules/kube_netprep/internal/node"
)

// samples are good values of the options whose schema does not list them.
var samples = map[string][]string{
	"kube_version":                    {"1.29", "1.30", "v1.34.3+k3s1"},
	"kube_apiserver_node_port_range":  {"30000-32767", "20000-22767"},
	"kube_proxy_exclude_cidrs":        {"192.0.2.0/24", "192.0.2.77", "2001:db8::/64"},
	"kube_pods_subnet":                {"10.1.0.0/16", "fd00:1::/56"},
	"kube_service_addresses":          {"10.2.0.0/16", "fd00:2::/112"},
	"node_address":                    {"192.0.2.10", "2001:db8::10"},
	"cluster_nodes":                   {"192.0.2.10", "192.0.2.0/24", "2001:db8::/64"},
	"cluster_clients":                 {"198.51.100.0/24", "203.0.113.7"},
	"etcd_clients":                    {"192.0.2.10", "192.0.2.0/28"},
	"tunnel_interface":                {"eth1", "bond0.100"},
	"kube_vip_address":                {"192.0.2.9", "api.example"},
	"additional_modules":              {"sctp", "xt_CT", "nf-log"},
	"kubeadm_ignore_preflight_errors": {"Swap", "NumCPU", "Port-6443"},
}

type typist struct{ *rand.Rand }

func pick[T any](t typist, from ...T) T { return from[t.IntN(len(from))] }

func (t typist) pad(text string) string {
	return pick(t, "", " ", "\t") + text + pick(t, "", "  ", "\n")
}

func (t typist) recase(text string) string {
	return pick(t, text, strings.ToUpper(text), strings.ToUpper(text[:1])+text[1:])
}

func (t typist) blank() any { return pick[any](t, nil, "", " ", omitted+"5e1f") }

func (t typist) word(option *Schema) (clean, messy string) {
	if choices := option.Choices(); choices != nil {
		clean = pick(t, choices...)
		return clean, t.pad(t.recase(clean))
	}
	clean = pick(t, samples[option.Name]...)
	return clean, t.pad(clean)
}

// value returns a good value, and the same as somebody might type it.
func (t typist) value(option *Schema) (clean, messy any) {
	switch {
	case option.Type == "boolean" && (t.IntN(2) == 0 || option.Name == "ipv4_stack"):
		return true, pick[any](t, 1, json.Number("1.0"), t.pad(t.recase(pick(t, "yes", "on", "true", "y", "t", "1"))))
	case option.Type == "boolean":
		return false, pick[any](t, 0, json.Number("0.0"), t.pad(t.recase(pick(t, "no", "off", "false", "n", "f", "0"))))
	case option.Type == "integer":
		n := 1 + t.IntN(option.Maximum)
		return n, pick[any](t, json.Number(fmt.Sprintf("%d.0", n)), t.pad(fmt.Sprintf(pick(t, "%d", "+%d", "0%d", "%d.0"), n)))
	case option.Name == "additional_sysctl":
		n, name := t.IntN(9999), pick(t, "vm.max_map_count", "vm/max_map_count")
		return []any{map[string]any{"name": "vm.max_map_count", "value": fmt.Sprint(n)}}, pick[any](t,
			map[string]any{name: n}, t.pad(fmt.Sprintf("%s=%d", name, n)), fmt.Sprintf("{'%s': %d}", name, n),
			[]any{t.blank(), map[string]any{"name": t.pad(name), "value": n}}, []any{fmt.Sprintf("name=%s value=%d", name, n)})
	case option.Name == "additional_flows":
		port := 1 + t.IntN(65535)
		return []any{map[string]any{"protocol": "tcp", "ports": fmt.Sprint(port), "from": "nodes"}}, pick[any](t,
			map[string]any{"protocol": "TCP", "ports": port, "from": t.pad("Nodes")}, fmt.Sprintf("protocol=6 ports=%d from=nodes", port),
			[]any{t.blank(), map[string]any{"protocol": "tcp", "ports": []int{port}, "from": "nodes"}},
			fmt.Sprintf("[{'protocol': 'tcp', 'ports': %d, 'from': 'nodes'}]", port))
	case option.Type == "array":
		var cleanItems, messyItems []string
		for range 1 + t.IntN(3) {
			c, m := t.word(option)
			cleanItems, messyItems = append(cleanItems, c), append(messyItems, m)
		}
		return cleanItems, pick[any](t, messyItems, strings.Join(messyItems, ",")+pick(t, "", ","),
			[]any{t.blank(), messyItems}, "['"+strings.Join(cleanItems, "', '")+"']")
	}
	return t.word(option)
}

func TestMessyArgumentsEqualCleanOnes(t *testing.T) {
	for seed := range uint64(300) {
		person := typist{rand.New(rand.NewPCG(seed, 1))}
		clean, messy := map[string]any{}, map[string]any{}
		for _, option := range options() {
			if person.IntN(2) == 0 {
				messy[option.Name] = person.blank()
			} else {
				clean[option.Name], messy[option.Name] = person.value(option)
			}
		}
		want, _, problems := Parse(clean)
		require.Empty(t, problems, "seed %d", seed)
		got, moduleArgs, problems := Parse(messy)
		require.Empty(t, problems, "seed %d", seed)
		require.Equal(t, want, got, "seed %d: %q", seed, messy)
		requireSound(t, got, moduleArgs)
	}
}

func TestOneSlipInANameIsRecognised(t *testing.T) {
	person := typist{rand.New(rand.NewPCG(2, 1))}
	names := options().names()
	for range 500 {
		name := pick(person, names...)
		i := person.IntN(len(name) - 1)
		slip := pick(person, name[:i]+"q"+name[i:], name[:i]+name[i+1:], name[:i]+name[i+1:i+2]+name[i:i+1]+name[i+2:])
		if !strings.HasPrefix(name, "ipv") { // The two stacks are one slip from each other.
			require.Equal(t, name, closest(slip, names), slip)
		}
	}
}

// requireSound checks what later stages rely on in accepted arguments.
func requireSound(t *testing.T, opts node.Options, moduleArgs map[string]any) {
	t.Helper()
	maps.DeleteFunc(moduleArgs, func(_ string, value any) bool { return value == nil })
	require.NoError(t, Validate("options.json", must(json.Marshal(moduleArgs))))
	again, _, problems := Parse(moduleArgs)
	require.Empty(t, problems)
	// The echo includes the defaults.
	again.Given = opts.Given
	require.Equal(t, opts, again, "the echoed arguments mean the same")

	for _, setting := range opts.Sysctls {
		require.NotContains(t, "/"+sysctlconf.Path(setting.Name)+"/", "/../")
		require.NotEmpty(t, setting.Value)
		require.False(t, strings.ContainsAny(setting.Name+setting.Value, "\n\r\x00"), setting)
	}
	for _, word := range append(opts.Modules, opts.IgnorePreflight...) {
		require.Regexp(t, `^\w[!-~]*$`, word)
	}
}

func FuzzArguments(f *testing.F) {
	f.Add(`{"kube_version": 1.34, "live": "no", "package_timeout": "1e2", "network_tunnels": "['vxlan', None]", "mode": 1}`)
	f.Add(`{"additional_sysctl": [{"name": "net/ipv4/conf/a.1/rp_filter", "value": 2.0}, "a.b='c d',e.f=g\\ h", "{'i.j': True}"]}`)
	f.Add(`{"additional_sysctl": "net.ipv4.ip_local_reserved_ports = 1,5-9", "additional_modules": ["a-b,c"]}`)
	f.Add(`{"kube_pods_subnet": "10.0.0.1/8,fd00::/8", "kube_vip_address": "a.b", "kube_apiserver_node_port_range": "9+9"}`)
	f.Add(`{"kubeadm_ignore_preflight_errors": ["Swap"], "kube_proxy_exclude_cidrs": "::1", "_ansible_check_mode": true}`)
	f.Fuzz(func(t *testing.T, content string) {
		request, err := ansible.ParseRequest([]byte(content))
		if err != nil {
			return
		}
		opts, moduleArgs, problems := Parse(request.Args)
		for _, problem := range problems {
			require.Contains(t, problem.Message, problem.Option)
			require.NotContains(t, problem.Message, "\n")
		}
		if problems == nil {
			requireSound(t, opts, moduleArgs)
		}
	})
}

func BenchmarkParse(b *testing.B) {
	args := map[string]any{"kube_proxy_mode": "ipvs", "kube_network_plugin": "calico", "kube_pods_subnet": "10.1.0.0/16", "live": true}
	for b.Loop() {
		must(Load("options.json"))
		Parse(args)
	}
}
