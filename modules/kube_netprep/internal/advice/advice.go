// Package advice holds the checks that only give findings. Each is a pure function of the needs and the facts.
package advice

import (
	"slices"

	"kube_netprep/modules/kube_netprep/internal/finding"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/profile"
)

// host is what a check looks at.
type host struct {
	*profile.Profile
	facts *node.Facts
}

type check func(host) []node.Finding

// The checks, in the order in which their findings are listed.
var (
	// standing says whether the host can be judged at all, and applies to a reset too.
	standing = []check{wrongRoot, unreadFiles, unusableRecord}
	// choices are about the options themselves. Their findings come before the planners', which may follow from them.
	choices = []check{assumedInstaller, unsupportedMode, modeSwitch, unsupportedDataplane, oldKernel, laxARP}
	// surroundings are the other things on the host.
	surroundings = []check{
		anotherCluster, kubeletPort, heldPorts, ipvsConflicts, subnetOverlaps, routes, findingsOfVerdicts, arpIgnore, nativeRules, newerSets,
		nftablesServiceFlush, firewallReloadFlush, mixedBackends,
	}
	// aroundEtcd are those that matter on a host that runs only etcd.
	aroundEtcd = []check{anotherCluster, heldPorts, nodeAddresses}
)

// BeforePlanning returns the findings that do not depend on any plan, and that explain what the planners find.
func BeforePlanning(needs *profile.Profile, facts *node.Facts) []node.Finding {
	if needs.Options.Resets() || needs.EtcdOnly {
		return run(standing, host{needs, facts})
	}
	return run(slices.Concat(standing, choices), host{needs, facts})
}

// OnSurroundings returns the findings about what else is on a host that is being prepared.
func OnSurroundings(needs *profile.Profile, facts *node.Facts) []node.Finding {
	switch {
	case needs.Options.Resets():
		return nil
	case needs.EtcdOnly:
		return run(aroundEtcd, host{needs, facts})
	}
	return run(surroundings, host{needs, facts})
}

func run(checks []check, h host) (findings []node.Finding) {
	for _, check := range checks {
		findings = append(findings, check(h)...)
	}
	return findings
}

func one(code node.Code, subject, message, fix string) []node.Finding {
	return []node.Finding{finding.New(code, subject, message, fix)}
}
