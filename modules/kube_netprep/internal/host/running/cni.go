package running

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math/big"
	"net/netip"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/pelletier/go-toml/v2"

	"kube_netprep/modules/kube_netprep/internal/catalog"
	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/live"
	"kube_netprep/modules/kube_netprep/internal/node"
)

const containerd, crio = "containerd", "crio"

// runtimeConfig holds what containerd and CRI-O say about CNI.
type runtimeConfig struct {
	Imports []string
	Plugins map[string]struct {
		CNI struct {
			Directory   string   `toml:"bin_dir"`
			Directories []string `toml:"bin_dirs"`
			Config      string   `toml:"conf_dir"`
		}
	}
	CRIO struct {
		Network struct {
			Directories []string `toml:"plugin_dirs"`
			Config      string   `toml:"network_dir"`
		}
	}
}

// runtimeFiles returns the configuration of the runtime that serves kubelet. Docker may run a containerd of its own.
func runtimeFiles(processes []node.Process) []string {
	var found []string
	for _, p := range processes {
		switch p.Name {
		case crio:
			return append([]string{"/etc/crio/crio.conf"}, files.Glob("/etc/crio/crio.conf.d/*")...)
		case containerd:
			argv := strings.FieldsFunc(files.Text(fmt.Sprintf("/proc/%d/cmdline", p.PID)), func(c rune) bool { return c == 0 || c == '=' })
			at := slices.IndexFunc(argv, func(word string) bool { return word == "-c" || word == "--config" })
			switch {
			case at < 0 || at+1 == len(argv):
				found = append(found, "/etc/containerd/config.toml")
			case !strings.Contains(argv[at+1], "/docker/"):
				return argv[at+1 : at+2]
			}
		}
	}
	return slices.Compact(found)
}

func readCNI(processes []node.Process) live.CNI {
	cni := live.CNI{ConfigDirectory: "/etc/cni/net.d", LookedAt: time.Now().Unix()}
	pending := runtimeFiles(processes)
	if len(pending) == 0 {
		return live.CNI{Unread: "neither containerd nor CRI-O runs"}
	}
	const mostFiles = 64
	for i := 0; i < min(len(pending), mostFiles); i++ {
		var config runtimeConfig
		if err := toml.Unmarshal([]byte(files.Text(pending[i])), &config); err != nil {
			return live.CNI{Unread: fmt.Sprintf("%s cannot be read: %v", pending[i], err)}
		}
		for _, pattern := range config.Imports {
			if !path.IsAbs(pattern) {
				pattern = path.Join(path.Dir(pending[i]), pattern)
			}
			pending = lists.Union(pending, files.Glob(pattern)...)
		}
		set := func(config string, directories ...string) {
			cni.ConfigDirectory = cmp.Or(config, cni.ConfigDirectory)
			if directories = lists.Where(directories, func(d string) bool { return d != "" }); len(directories) > 0 {
				cni.Directories = lists.Map(directories, path.Clean)
			}
		}
		set(config.CRIO.Network.Config, config.CRIO.Network.Directories...)
		for _, plugin := range config.Plugins {
			set(plugin.CNI.Config, append(plugin.CNI.Directories, plugin.CNI.Directory)...)
		}
	}
	if cni.Directories == nil {
		// Distributions build their runtimes with other defaults.
		cni.Directories = catalog.CNIDirectories
	}
	readNetwork(&cni)
	return cni
}

// program is one step of a CNI configuration.
type program struct {
	Type string
	IPAM struct {
		Type, DataDir string
		addressRange
		Ranges [][]addressRange
	}
}

type addressRange struct{ RangeStart, RangeEnd string }

// readNetwork reads the configuration that the runtime takes, which is the first by name.
func readNetwork(cni *live.CNI) {
	name, found := lists.Find(files.Names(cni.ConfigDirectory, ""), func(name string) bool {
		return slices.Contains([]string{".conf", ".conflist", ".json"}, path.Ext(name))
	})
	if !found {
		return
	}
	cni.Config = path.Join(cni.ConfigDirectory, name)
	var network struct {
		Name    string
		Plugins []program
		program
	}
	if err := json.Unmarshal([]byte(files.Text(cni.Config)), &network); err != nil {
		cni.Invalid = err.Error()
		return
	}
	leases := "/var/lib/cni/networks"
	cni.Ranges = map[int]int{}
	for _, step := range append(network.Plugins, network.program) {
		needs := catalog.CNIPrograms[step.Type]
		cni.Programs = lists.Union(cni.Programs, lists.Where(append([]string{step.Type, step.IPAM.Type}, needs.Runs...), func(p string) bool { return p != "" })...)
		if needs.Reads != "" && !files.Exists(needs.Reads) {
			cni.MissingFile = needs.Reads
		}
		leases = cmp.Or(step.IPAM.DataDir, leases)
		for _, r := range append(slices.Concat(step.IPAM.Ranges...), step.IPAM.addressRange) {
			first, _ := netip.ParseAddr(r.RangeStart)
			last, _ := netip.ParseAddr(r.RangeEnd)
			if span := new(big.Int).Sub(new(big.Int).SetBytes(last.AsSlice()), new(big.Int).SetBytes(first.AsSlice())); first.IsValid() && last.IsValid() && span.BitLen() < 30 {
				cni.Ranges[first.BitLen()] += int(span.Int64()) + 1
			}
		}
	}
	if len(cni.Programs) == 0 {
		cni.Invalid = "it names no program"
	}
	findPrograms(cni)
	if directory := path.Join(leases, network.Name); slices.Contains(cni.Programs, "host-local") {
		cni.LeaseDirectory = directory
		for _, lease := range files.List(directory) {
			if address, err := netip.ParseAddr(lease); err == nil {
				cni.Leases = append(cni.Leases, address)
			}
		}
	}
}

func findPrograms(cni *live.CNI) {
	in := func(directories []string, name string) string {
		found, _ := lists.Find(lists.Map(directories, func(d string) string { return path.Join(d, name) }), func(file string) bool {
			info := files.Stat(file)
			return info != nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0
		})
		return found
	}
	// The directory that has most of them is the one that the plugin filled.
	others := slices.Clone(catalog.CNIDirectories)
	holds := func(directory string) int {
		return len(lists.Where(cni.Programs, func(name string) bool { return in([]string{directory}, name) != "" }))
	}
	slices.SortStableFunc(others, func(a, b string) int { return holds(b) - holds(a) })
	// containerd runs loopback for each pod, unless it is told to do without. So it counts only where it can be had.
	for _, name := range append(slices.Clip(cni.Programs), "loopback") {
		elsewhere := in(others, name)
		if in(cni.Directories, name) != "" || name == "loopback" && (elsewhere == "" || len(cni.Missing) == 0) {
			continue
		}
		if cni.Missing = append(cni.Missing, name); elsewhere != "" {
			cni.Elsewhere = append(cni.Elsewhere, elsewhere)
		}
	}
}
