package netfilter

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"kube_netprep/modules/kube_netprep/internal/host/netfilter/netfiltertest"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/molecule/lab"
)

func observed(prefix string) []node.Object {
	return slices.DeleteFunc(Observe().Objects, func(o node.Object) bool { return !strings.HasPrefix(o.Name, prefix) })
}

func leftNames(left map[node.Object]error) []string { return names(slices.Collect(maps.Keys(left))) }

// randomTable has chains named GO-* and STAY-*. Rules jump only to later chains, so there is no loop.
func randomTable(random *rand.Rand) string {
	chains := []string{"INPUT", "OUTPUT"}
	text := "*filter\n:INPUT DROP [0:0]\n:FORWARD ACCEPT [0:0]\n:OUTPUT ACCEPT [0:0]\n"
	for i := range 2 + random.IntN(8) {
		chains = append(chains, fmt.Sprintf("%s-%d", []string{"GO", "GO", "STAY"}[random.IntN(3)], i))
		text += ":" + chains[len(chains)-1] + " - [0:0]\n"
	}
	for i, chain := range chains {
		for range random.IntN(4) {
			action := []string{"", "-j ACCEPT", "-j RETURN", "-j REJECT", "-m limit --limit 1/s -j DROP"}[random.IntN(5)]
			if later := chains[max(i+1, 2):]; len(later) > 0 && random.IntN(3) > 0 {
				action = []string{"-j ", "-g "}[random.IntN(2)] + later[random.IntN(len(later))]
			}
			text += fmt.Sprintf("[%d:%d] -A %s -p udp --dport %d %s\n", random.IntN(99), random.IntN(9999), chain, 1+random.IntN(999), action)
		}
	}
	return text + "COMMIT\n"
}

// afterRemoval works out, from the lines of iptables-save alone, what removing the GO-* chains has to leave.
func afterRemoval(saved []string) (lines, held []string) {
	goes := func(chain string) bool { return strings.HasPrefix(chain, "GO-") && !slices.Contains(held, chain) }
	parts := func(line string) (chain, target string) {
		words := strings.Fields(line)
		if !strings.HasPrefix(line, "[") {
			return strings.TrimPrefix(words[0], ":"), ""
		}
		return words[2], words[len(words)-1]
	}
	for range saved {
		for _, line := range saved {
			if chain, target := parts(line); strings.Contains(chain, "-") && !goes(chain) && goes(target) {
				held = append(held, target)
			}
		}
	}
	return slices.DeleteFunc(slices.Clone(saved), func(line string) bool {
		chain, target := parts(line)
		return goes(chain) || !strings.Contains(chain, "-") && strings.HasPrefix(target, "GO-")
	}), held
}

func TestRemovingRandomChainsLeavesEveryOtherRule(t *testing.T) {
	if !onNode(t) {
		return
	}
	random := rand.New(rand.NewPCG(1, 2))
	for _, backend := range netfiltertest.Backends {
		for _, f := range netfiltertest.Families {
			program := f.Program(backend)
			save := func() []string { return strings.Split(sh(t, program+"-save -c 2>/dev/null | grep -v '^#'"), "\n") }
			for range 15 {
				table := randomTable(random)
				sh(t, netfiltertest.Feed(program+"-restore -c", table))
				want, held := afterRemoval(save())
				before, foreseen := save(), Held(observed("GO-"))
				require.Equal(t, before, save(), "the dry run changed something")
				var left []string
				reasons := Remove(observed("GO-"))
				for o := range reasons {
					left = append(left, o.Name)
				}
				require.Equal(t, reasons, foreseen, "%s\n%s", program, table)
				require.Equal(t, want, save(), "%s\n%s", program, table)
				require.ElementsMatch(t, held, left, "%s\n%s", program, table)
			}
			sh(t, netfiltertest.Feed(program+"-restore", "*filter\nCOMMIT\n"))
		}
	}
}

func TestWhatTheKernelRefusesIsLeftAndTheRestGoes(t *testing.T) {
	if !onNode(t) {
		return
	}
	sh(t, `ipset create GO-SET hash:ip; ipset create GO-USED hash:ip; ipset create GO-FREED hash:ip
		for chain in GO-MAPPED GO-BEHIND GO-FREE; do iptables-nft -N $chain; done
		iptables-nft -A GO-MAPPED -j GO-BEHIND
		iptables-nft -A GO-FREE -m set --match-set GO-FREED src
		iptables-nft -A INPUT -m set --match-set GO-USED src
		nft 'add map ip filter ports { type inet_service : verdict; elements = { 1 : jump GO-MAPPED }; }'
		nft add table ip6 GO-TABLE
		ip link add GO-LINK type bridge`)
	// A table with the owner flag belongs to the process that made it.
	owner := exec.Command("nft", "-i")
	input, err := owner.StdinPipe()
	require.NoError(t, err)
	require.NoError(t, owner.Start())
	defer func() { assert.NoError(t, input.Close()); assert.NoError(t, owner.Wait()) }()
	_, err = fmt.Fprintln(input, "add table ip GO-OWNED { flags owner; }")
	require.NoError(t, err)
	require.Eventually(t, func() bool { return len(observed("GO-OWNED")) == 1 }, lab.Patience, 10*time.Millisecond)

	objects := append(observed("GO-"), node.Object{Kind: node.KindLink, Name: "GO-LINK"})
	stay := []string{"ip filter GO-MAPPED", "ip filter GO-BEHIND", "GO-USED", "ip GO-OWNED"}
	assert.ElementsMatch(t, stay, leftNames(Held(objects)))
	assert.ElementsMatch(t, stay, leftNames(Remove(objects)))
	assert.ElementsMatch(t, stay, names(observed("GO-")))
	assert.NotContains(t, sh(t, "ip link"), "GO-LINK")
	assert.ElementsMatch(t, stay, leftNames(Remove(objects)), "what is gone already is no failure")
}

func TestTheDryRunKnowsWhichSetsStay(t *testing.T) {
	if !onNode(t) {
		return
	}
	for _, backend := range netfiltertest.Backends {
		sh(t, strings.ReplaceAll(`for set in FREE HOOK DOOMED BEHIND BUILTIN RAW ADDED DELETED; do ipset create GO-$set hash:ip; done
			for chain in GO-A GO-HELD OTHER; do iptables -N $chain; done
			iptables -A INPUT -m set --match-set GO-HOOK src -j GO-A
			iptables -A GO-A -m set --match-set GO-DOOMED src
			iptables -A OTHER -j GO-HELD
			iptables -A GO-HELD -m set --match-set GO-BEHIND src
			iptables -A INPUT -p tcp -m comment --comment first -m set --match-set GO-BUILTIN src -j ACCEPT
			iptables -t raw -A OUTPUT -m set --match-set GO-RAW dst
			iptables -A OTHER -j SET --add-set GO-ADDED src --del-set GO-DELETED src`, "iptables", "iptables-"+backend))
		objects := observed("GO-")
		foreseen := Held(objects)
		assert.Len(t, foreseen, 6, backend)
		assert.ErrorContains(t, foreseen[node.Object{Kind: node.KindIPSet, Name: "GO-RAW"}], "chain ip raw OUTPUT")
		assert.ElementsMatch(t, leftNames(Remove(objects)), leftNames(foreseen), backend)

		sh(t, "iptables-"+backend+" -F; iptables-"+backend+" -X OTHER; iptables-"+backend+" -t raw -F")
		assert.Empty(t, Held(observed("GO-")), backend)
		require.Empty(t, Remove(observed("GO-")), backend)
	}
}

func TestALegacyTableThatIsGoneIsNotMadeAgain(t *testing.T) {
	if !onNode(t) {
		return
	}
	assert.Empty(t, Remove([]node.Object{{Kind: node.KindChain, Family: "ip", Table: "nat", Name: "GO", Legacy: true}}))
	assert.Empty(t, sh(t, "cat /proc/net/ip_tables_names"))
}

func TestLegacyRemovalTakesItsTurn(t *testing.T) {
	if !onNode(t) {
		return
	}
	sh(t, "iptables-legacy -N GO")
	other, err := os.Open(xtablesLock)
	require.NoError(t, err)
	require.NoError(t, unix.Flock(int(other.Fd()), unix.LOCK_EX))
	_, err = lockLegacy(20 * time.Millisecond)
	require.ErrorContains(t, err, xtablesLock)

	done := make(chan map[node.Object]error)
	go func() { done <- Remove(observed("GO")) }()
	time.Sleep(100 * time.Millisecond)
	assert.Len(t, observed("GO"), 1)
	require.NoError(t, other.Close())
	assert.Empty(t, lab.Receive(t, done))
	assert.Empty(t, observed("GO"))
}

// In a user namespace a socket's buffer cannot be forced, so the chains go in several transactions.
func TestManyChainsGoInAUserNamespace(t *testing.T) {
	if !onNode(t) {
		return
	}
	if sh(t, "awk '{print $3}' /proc/self/uid_map") != "1" {
		sh(t, "unshare --map-root-user --net "+os.Args[0]+" -test.run '^"+t.Name()+"$'")
		return
	}
	var limit int
	_, err := fmt.Sscan(sh(t, "cat /proc/sys/net/core/wmem_max 2>/dev/null || echo 212992"), &limit)
	require.NoError(t, err)
	const bytesPerChain, step = 100, 1000
	for first := 0; first*bytesPerChain < 3*limit; first += step {
		sh(t, fmt.Sprintf("(echo add table ip nat; seq -f 'add chain ip nat GO-%%025g' %d %d) | nft -f -", first, first+step-1))
	}
	assert.Empty(t, Remove(observed("GO-")))
	assert.Equal(t, "table ip nat {\n}", sh(t, "nft list ruleset"))
}
