package catalog

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/spec"
)

func choicesOf(t *testing.T, option string) []string {
	schema, err := spec.Load("options.json")
	require.NoError(t, err)
	require.NotNil(t, schema.Properties.Named(option), option)
	return schema.Properties.Named(option).Choices()
}

func TestTheRowsAndTheSchemaAgree(t *testing.T) {
	var named, dataplanes []string
	for _, row := range plugins {
		named, dataplanes = lists.Union(named, row.Name), lists.Union(dataplanes, row.Dataplane)
		if row.ImpliedBy != "" {
			choicesOf(t, row.ImpliedBy)
		}
	}
	assert.ElementsMatch(t, choicesOf(t, "kube_network_plugin"), append(named, UnknownPlugin, "custom_cni", cloudPlugin, "none"))
	assert.ElementsMatch(t, append(choicesOf(t, "network_dataplane"), ""), dataplanes)
	assert.ElementsMatch(t, choicesOf(t, "network_tunnels"), lists.Map(Tunnels, func(t Tunnel) string { return t.Kind }))
	assert.ElementsMatch(t, choicesOf(t, "kube_installer"), lists.Map(Installers, func(i Installer) string { return i.Name }))
}

func TestEveryRowIsWhole(t *testing.T) {
	titles := map[string]bool{}
	for _, row := range Rows() {
		assert.False(t, titles[row.Title()], "%s is there twice", row.Title())
		titles[row.Title()] = true
		assert.NotContains(t, []string{row.Why, string(row.Evidence)}, "", row.Title())
		assert.Subset(t, Tools, row.Tools, row.Title())
		for _, flow := range row.Flows {
			hasPorts := len(node.PortsIn(flow.Ports)) == 1 || flow.Ports == NodePorts || flow.Ports == APIServerPort
			assert.Equal(t, flow.Protocol == node.TCP || flow.Protocol == node.UDP, hasPorts, "%s: %v", row.Title(), flow)
		}
	}
	for _, row := range addOns {
		assert.True(t, row.When != nil && row.WhenText != "", row.Title())
	}
}

// A plugin's name elsewhere would be a second place to change. bridge and macvlan are also kinds of interface.
func TestNoOtherSourceNamesAPlugin(t *testing.T) {
	var patterns []string
	for _, row := range plugins {
		if row.Name != "bridge" && row.Name != "macvlan" {
			patterns = lists.Union(patterns, strings.ReplaceAll(row.Name, "-", "[-_]?"))
		}
	}
	pluginName := regexp.MustCompile("(?i)" + strings.Join(patterns, "|"))
	for _, top := range []string{"../..", "../../../../ansible"} {
		read := 0
		require.NoError(t, filepath.WalkDir(top, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.IsDir() && notOurConcern.MatchString(entry.Name()) {
				return fs.SkipDir
			}
			if err != nil || !sourceFile.MatchString(path) || strings.HasSuffix(path, "_test.go") {
				return err
			}
			source, err := os.ReadFile(path)
			assert.Empty(t, pluginName.FindString(string(source)), path)
			read++
			return err
		}))
		assert.Greater(t, read, 40, top)
	}
}

var (
	notOurConcern = regexp.MustCompile(`^catalog$|tests?$|_cache$`)
	sourceFile    = regexp.MustCompile(`\.(go|py)$|/(tasks|vars|defaults|playbooks)/.*\.yml$`)
)

func TestWhichInterfacesAreTheClusters(t *testing.T) {
	for _, link := range strings.Fields("cali1a2b tunl0 vxlan-v6.calico flannel.1 cilium_host lxc_health knet7f kube-bridge tun-1a ovn0 cni0") {
		assert.True(t, MadeByCluster(link), link)
	}
	for _, link := range strings.Fields("eth0 lxcbr0 docker0 tun0 wg0 vxlan100") {
		assert.False(t, MadeByCluster(link), link)
	}
}

func TestCalicoHasTheTunnelsOfItsClusterAndOfItsHost(t *testing.T) {
	plugin, vxlan := Variants("calico")[0], []node.Tunnel{{Kind: VXLAN}}
	assert.Equal(t, names("vxlan.calico"), plugin.TunnelInterfacesOf(vxlan, false, node.Network{}))
	assert.Equal(t, names("vxlan-v6.calico vxlan.calico"), plugin.TunnelInterfacesOf(vxlan, true, node.Network{}))
	assert.Equal(t, names("tunl* wireguard.cali"), plugin.TunnelInterfacesOf([]node.Tunnel{{Kind: IPIP}, {Kind: WireGuard}}, false, node.Network{}))
	assert.Equal(t, names("tunl* vxlan.calico"), plugin.TunnelInterfacesOf(vxlan, false, node.Network{Links: []node.Link{{Name: "tunl0"}}}))
	assert.Equal(t, names("flannel*"), Variants("flannel")[0].TunnelInterfacesOf(vxlan, false, node.Network{}))
}
