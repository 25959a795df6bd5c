//go:build full

package firewall_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"kube_netprep/molecule/lab"
)

func init() { randomRounds, clusterModes = 25, append(clusterModes, "iptables") }

// Enterprise Linux 8 has firewalld 0.9, and 9 has 1.3. Debian testing has the newest release.
func TestOtherReleasesOfFirewalld(t *testing.T) {
	for release, options := range map[string][]lab.Option{
		"oldest": {lab.Suite("bullseye"), lab.With("firewalld", "tools")},
		"1.3":    {lab.With("tools", lab.Firewalld13)},
		"newest": {lab.With("tools", "firewalld/forky")},
	} {
		for name, test := range map[string]func(*testing.T, *site){
			"fixes":   func(t *testing.T, s *site) { pasteFixes(t, firewalld, s) },
			"manage":  func(t *testing.T, s *site) { manageAndReset(t, firewalld, s) },
			"image":   func(t *testing.T, s *site) { prepareImage(t, firewalld, s) },
			"reading": func(t *testing.T, s *site) { readingAgrees(t, firewalld, s) },
			"bans":    bansHold,
			"clients": func(t *testing.T, s *site) { clientsAreRemembered(t, firewalld, s) },
			"office":  func(t *testing.T, s *site) { officeIsNoPod(t, firewalld, s) },
			"service": savedServiceIsNotLoaded,
			"zone":    sshInAnotherZone,
			"unsaved": func(t *testing.T, s *site) { unsavedRules(t, s.Host) },
			"flush": func(t *testing.T, s *site) {
				firewalld.switchOn(s.Host)
				assert.Equal(t, hostPortSurvivesAReload(s.Host, firewalld), s.Check(calico).Finding("ruleset_flushed") == lab.Finding{})
			},
		} {
			t.Run(release+"/"+name, func(t *testing.T) {
				t.Parallel()
				test(t, newSite(t, options...))
			})
		}
	}
}
