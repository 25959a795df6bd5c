package firewalld

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"time"

	firewalldconf "kube_netprep/modules/kube_netprep/internal/firewall/firewalld"
	"kube_netprep/modules/kube_netprep/internal/host/bus"
	"kube_netprep/modules/kube_netprep/internal/host/hostfs"
	"kube_netprep/modules/kube_netprep/internal/host/program"
	"kube_netprep/modules/kube_netprep/internal/host/state"
	"kube_netprep/modules/kube_netprep/internal/node"
)

const changeLimit = 5 * time.Minute

// Apply changes our services, zone and policies. If firewalld rejects the result, it puts the previous files back.
// Files are written directly, since each call of firewall-cmd costs as much as the whole change.
func Apply(change node.FirewallChange) error {
	before := ourFiles(hostfs.Host)
	openings, _ := firewalldconf.Openings(before)
	gone := map[node.Opening]bool{}
	for _, o := range slices.Concat(change.Remove, change.Add) {
		gone[o] = true
	}
	openings = append(slices.DeleteFunc(openings, func(o node.Opening) bool { return gone[o] }), change.Add...)

	err := write(firewalldconf.Files(openings))
	if err == nil && (change.Reload || !change.Live) {
		err = check(change.Live)
	}
	if err != nil {
		return errors.Join(err, write(before))
	}
	if !change.Live {
		return nil
	}
	if err = load(change, openings); err != nil {
		previous, _ := firewalldconf.Openings(before)
		if errBack := errors.Join(write(before), load(change, previous)); errBack != nil {
			return fmt.Errorf("%w; loading the previous configuration failed too: %w", err, errBack)
		}
	}
	return err
}

// write keeps the configuration valid at every moment: a service comes before the policies that use it, and goes after them.
func write(files map[firewalldconf.Object]string) error {
	objects := firewalldconf.Ours.Objects()
	for _, object := range objects {
		if content, wanted := files[object]; wanted && (content != hostfs.Host.Text(object.Path()) || state.HasDraft(object.Path())) {
			if err := state.WriteFile(object.Path(), content); err != nil {
				return fmt.Errorf("writing %s: %w", object.Path(), err)
			}
		}
	}
	for _, object := range slices.Backward(objects) {
		if _, wanted := files[object]; !wanted && (hostfs.Host.Exists(object.Path()) || state.HasDraft(object.Path())) {
			// firewalld keeps this copy when it rewrites a file.
			_ = os.Remove(object.Path() + ".old")
			if err := state.RemoveFile(object.Path()); err != nil {
				return fmt.Errorf("removing %s: %w", object.Path(), err)
			}
		}
	}
	return nil
}

// check lets firewalld judge its files before anything loads them.
func check(live bool) error {
	if !live {
		if program.Find("firewall-offline-cmd") == "" {
			// The package is gone, and a reset clears away our files.
			return nil
		}
		_, err := program.Run("", "firewall-offline-cmd", "--check-config")
		return err
	}
	daemon := bus.Open(api, changeLimit)
	daemon.Call(nil, runningPath, api+".checkPermanentConfig")
	return daemon.Close()
}

// load needs no reload for a change of the nodes or the clients alone. A reload drops new connections while it lasts.
func load(change node.FirewallChange, openings []node.Opening) error {
	daemon := bus.Open(api, changeLimit)
	if !change.Reload {
		for object, settings := range firewalldconf.Loaded(openings) {
			if object.Directory == firewalldconf.Policies {
				// The daemon adds the new rules before it removes the old.
				daemon.Call(nil, runningPath, api+".policy.setPolicySettings", object.Name, map[string]any{"rich_rules": settings["rich_rules"]})
			}
		}
		return daemon.Close()
	}
	var policies []string
	daemon.Call(nil, runningPath, api+".reload")
	daemon.Call(&policies, runningPath, api+".policy.getPolicies")
	if err := daemon.Close(); err != nil {
		return err
	}
	// Old releases pass over a file that they do not like, and report success.
	for object := range maps.Keys(firewalldconf.Files(openings)) {
		if object.Directory == firewalldconf.Policies && !slices.Contains(policies, object.Name) {
			return fmt.Errorf("firewalld did not load %s", object.Path())
		}
	}
	return nil
}
