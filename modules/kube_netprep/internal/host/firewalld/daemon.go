package firewalld

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/godbus/dbus/v5"

	firewalldconf "kube_netprep/modules/kube_netprep/internal/firewall/firewalld"
	"kube_netprep/modules/kube_netprep/internal/host/bus"
	"kube_netprep/modules/kube_netprep/internal/node"
)

const (
	api         = "org.fedoraproject.FirewallD1"
	runningPath = dbus.ObjectPath("/org/fedoraproject/FirewallD1")
	savedPath   = runningPath + "/config"

	// askLimit allows for a daemon that is in the middle of a reload.
	askLimit = 30 * time.Second
)

// setting is one thing that a zone, a policy, a service or an ipset holds. An empty key stands for the object itself.
type setting struct{ kind, object, key, value string }

func (s setting) String() string {
	text := strings.TrimSpace(s.kind + " " + s.object)
	if s.key != "" {
		text = strings.TrimSpace(s.key+" "+s.value) + " in " + text
	}
	return text
}

func (s setting) isOurs() bool { return strings.HasPrefix(s.object, string(firewalldconf.Ours)+"-") }

// denies reports whether the setting can refuse a packet by itself.
func (s setting) denies() bool {
	switch s.key {
	case "rule", "direct rule", "passthrough", "target":
		return !strings.Contains(strings.ToLower(" "+s.value), " accept")
	}
	return false
}

// mayShutOut also counts what diverts a packet, moves it into another zone, or changes which policy it meets first.
func (s setting) mayShutOut(running settingSet) bool {
	moves := slices.Contains([]string{"ingress zone", "egress zone", "priority", "ingress priority", "egress priority"}, s.key)
	return s.denies() || moves && running[setting{kind: s.kind, object: s.object}] ||
		slices.Contains([]string{"source", "interface", "target", "entry", "direct rule", "passthrough", "forward port"}, s.key)
}

type settingSet map[setting]bool

// add takes a setting as D-Bus gives it: a list, a switch or a single value.
func (set settingSet) add(kind, object, key string, value any) {
	set[setting{kind: kind, object: object}] = true
	key = strings.ReplaceAll(strings.NewReplacer("rules_str", "", "rich_rules", "").Replace(key), "_", " ")
	switch v := reflect.ValueOf(value); {
	case slices.Contains([]string{"short", "description", "version"}, key), !v.IsValid() || v.IsZero():
	case v.Kind() == reflect.Slice:
		for i := range v.Len() {
			text := strings.Trim(fmt.Sprint(v.Index(i)), "[]")
			if key == "" {
				set[setting{kind, object, "rule", strings.TrimPrefix(text, "rule ")}] = true
			} else {
				set[setting{kind, object, strings.TrimSuffix(strings.Replace(key, "entries", "entry", 1), "s"), text}] = true
			}
		}
	case v.Kind() == reflect.Bool:
		set[setting{kind, object, key, ""}] = true
	case key != "target" || value != "default" && value != "{chain}_{zone}":
		set[setting{kind, object, key, fmt.Sprint(value)}] = true
	}
}

func (set settingSet) without(other settingSet) []setting {
	var left []setting
	for s := range set {
		if !other[s] {
			left = append(left, s)
		}
	}
	slices.SortFunc(left, func(a, b setting) int { return strings.Compare(a.String(), b.String()) })
	return left
}

// ask returns the running and the saved settings, both in the daemon's own words.
func ask(config *firewalldconf.Config) (running, saved settingSet, defaultZone string, err error) {
	daemon := bus.Open(api, askLimit)
	running, saved = settingSet{}, settingSet{}
	for _, k := range []struct{ kind, list, get, listSaved, findSaved, getSaved string }{
		{"zone", ".zone.getZones", ".zone.getZoneSettings2", "getZoneNames", "getZoneByName", "getSettings2"},
		{"policy", ".policy.getPolicies", ".policy.getPolicySettings", "getPolicyNames", "getPolicyByName", "getSettings"},
		{"ipset", ".ipset.getIPSets", ".ipset.getEntries", "getIPSetNames", "getIPSetByName", "getEntries"},
	} {
		read := func(into settingSet, name string, path dbus.ObjectPath, method string, arguments ...any) {
			var entries []string
			var values map[string]any
			if k.kind == "ipset" {
				daemon.Call(&entries, path, method, arguments...)
				values = map[string]any{"entries": entries}
			} else {
				daemon.Call(&values, path, method, arguments...)
			}
			for key, value := range values {
				into.add(k.kind, name, key, value)
			}
		}
		var names, savedNames []string
		daemon.Call(&names, runningPath, api+k.list)
		for _, name := range names {
			read(running, name, runningPath, api+k.get, name)
		}
		daemon.Call(&savedNames, savedPath, api+".config."+k.listSaved)
		// Ours are compared with their files, which the daemon notices only seconds after a change.
		for _, name := range slices.DeleteFunc(savedNames, func(name string) bool { return setting{object: name}.isOurs() }) {
			var path dbus.ObjectPath
			daemon.Call(&path, savedPath, api+".config."+k.findSaved, name)
			read(saved, name, path, api+".config."+k.kind+"."+k.getSaved)
		}
	}
	for key, method := range map[string]string{"chain": "getAllChains", "direct rule": "getAllRules", "passthrough": "getAllPassthroughs"} {
		var now, later [][]any
		daemon.Call(&now, runningPath, api+".direct."+method)
		daemon.Call(&later, savedPath, api+".config.direct."+method)
		running.add("direct.xml", "", key, now)
		saved.add("direct.xml", "", key, later)
	}
	daemon.Call(&defaultZone, runningPath, api+".getDefaultZone")
	for names := servicesInUse(running, defaultZone); len(names) > 0; names = names[1:] {
		if name := names[0]; !running[setting{kind: "service", object: name}] {
			var values map[string]any
			daemon.Call(&values, runningPath, api+".getServiceSettings2", name)
			inFile := config.Service(name).Settings()
			for _, key := range []string{"ports", "protocols", "source_ports", "includes"} {
				running.add("service", name, key, values[key])
				if !(setting{object: name}).isOurs() {
					saved.add("service", name, key, inFile[key])
				}
			}
			included, _ := values["includes"].([]string)
			names = append(names, included...)
		}
	}
	return running, saved, defaultZone, daemon.Close()
}

// servicesInUse names those that a reload could change under somebody. There are hundreds of others.
func servicesInUse(running settingSet, defaultZone string) (names []string) {
	entered := map[string]bool{defaultZone: true}
	for s := range running {
		entered[s.object] = entered[s.object] || s.key == "source" || s.key == "interface" || s.key == "ingress zone"
	}
	for s := range running {
		if _, rest, inRule := strings.Cut(" "+s.value, ` service name="`); inRule && entered[s.object] {
			name, _, _ := strings.Cut(rest, `"`)
			names = append(names, name)
		} else if s.key == "service" && entered[s.object] {
			names = append(names, s.value)
		}
	}
	return names
}

// compareWithDaemon notes how the running firewall differs from the saved one. It also replaces what NetworkManager's
// profiles could assign with what they have assigned.
func compareWithDaemon(firewall *node.HostFirewall, config *firewalldconf.Config, networkManagerRuns bool) {
	running, saved, defaultZone, err := ask(config)
	if err != nil {
		firewall.Silent = err.Error()
		return
	}
	if defaultZone != config.DefaultZone() {
		firewall.Unsaved = append(firewall.Unsaved, "the default zone "+defaultZone)
	}
	keepsSome := config.Settings["FlushAllOnReload"] == "no"
	var assigned []firewalldconf.Assignment
	loaded := settingSet{}
	for _, s := range running.without(saved) {
		assignment := firewalldconf.Assignment{Interface: s.value, Zone: s.object}
		switch {
		case s.isOurs():
			if s.key != "priority" && s.key != "target" && s.key != "forward" {
				loaded[s] = true
			}
		case s.key == "interface" && (s.object == defaultZone || slices.Contains(config.Assigned, assignment) ||
			slices.Contains(config.Assigned, firewalldconf.Assignment{Zone: s.object})):
			assigned = append(assigned, assignment)
		case keepsSome && (s.key == "interface" || s.kind == "ipset" || s.kind == "direct.xml"), putsItselfBack(s):
		default:
			firewall.Unsaved = append(firewall.Unsaved, s.String())
			if s.denies() {
				firewall.UnsavedDenials = append(firewall.UnsavedDenials, s.String())
			}
		}
	}
	config.Assigned = assigned
	for _, s := range saved.without(running) {
		// firewalld leaves an interface to NetworkManager where both name it.
		isAssigned := slices.ContainsFunc(assigned, func(a firewalldconf.Assignment) bool { return a.Interface == s.value })
		if s.key == "interface" && isAssigned && networkManagerRuns {
			continue
		}
		firewall.Unloaded = append(firewall.Unloaded, s.String())
		if s.mayShutOut(running) {
			firewall.Closing = append(firewall.Closing, s.String())
		}
	}
	firewall.Leftovers = firewall.Leftovers || !maps.Equal(loaded, settingsOf(firewall.Ours))
}

// putsItselfBack knows the programs that listen for a reload, and then bind their interfaces again.
func putsItselfBack(s setting) bool {
	return s.key == "interface" && slices.Contains([]string{"docker", "libvirt", "libvirt-routed", "nm-shared"}, s.object)
}

func settingsOf(openings []node.Opening) settingSet {
	set := settingSet{}
	kinds := map[string]string{firewalldconf.Services: "service", firewalldconf.Zones: "zone", firewalldconf.Policies: "policy"}
	for object, settings := range firewalldconf.Loaded(openings) {
		for key, values := range settings {
			set.add(kinds[object.Directory], object.Name, key, values)
		}
	}
	return set
}
