package netfilter

import (
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sys/unix"

	"kube_netprep/modules/kube_netprep/internal/host/netfilter/nfnl"
	"kube_netprep/modules/kube_netprep/internal/host/netfilter/xtables"
	"kube_netprep/modules/kube_netprep/internal/node"
)

// Held is a dry run of Remove for objects that Observe listed. It returns those that would stay because something of
// another owner refers to them, with the reason. It only reads, and loads no module.
//
// What it cannot read holds nothing, and neither does a list:set: Remove reports those.
func Held(objects []node.Object) map[node.Object]error {
	byKind, chains := group(objects)
	d := dryRun{left: leftovers{}, sets: map[uint16]node.Object{}}
	for _, set := range byKind[node.KindIPSet] {
		if number, err := xtables.SetNumber(set.Name); err == nil {
			d.sets[number] = *set
		}
	}
	if len(d.sets) > 0 {
		// A rule in any table can use a set.
		_, everywhere := group(Observe().Objects)
		for home := range everywhere {
			if _, listed := chains[home]; !listed {
				chains[home] = nil
			}
		}
	}
	for home, names := range chains {
		look := d.lookAtNFT
		if home.Legacy {
			look = d.lookAtLegacy
		}
		for name, reason := range look(home, names) {
			d.left[chainIn(home, name)] = reason
		}
	}
	for _, table := range byKind[node.KindTable] {
		if isOwned(*table) {
			d.left[*table] = errors.New("it belongs to a running program")
		}
	}
	return d.left
}

type dryRun struct {
	left leftovers
	// sets are those to be removed, by their number.
	sets map[uint16]node.Object
}

// holdSets notes that a chain which stays uses the sets.
func (d dryRun) holdSets(chain node.Object, numbers []uint16) {
	for _, number := range numbers {
		// Tables are visited in no order, and check mode must give the same words as the run.
		reason := fmt.Errorf("a rule in chain %s still refers to it", chain)
		if set, ours := d.sets[number]; ours && (d.left[set] == nil || reason.Error() < d.left[set].Error()) {
			d.left[set] = reason
		}
	}
}

func (d dryRun) lookAtNFT(home node.Object, names chainSet) map[string]error {
	held, _ := withNFTTable(home, names, func(r chainRemoval) error {
		if err := r.holdMapped(); err != nil {
			return err
		}
		chains, err := r.sort()
		if err != nil || len(d.sets) == 0 {
			return err
		}
		for i, chain := range slices.Concat(chains.builtIn, chains.staying) {
			isBuiltIn := i < len(chains.builtIn)
			rules, err := r.rules(chain, func(found rule) bool { return found.sets != nil && (!isBuiltIn || !names[found.target]) })
			if err != nil {
				return err
			}
			for _, found := range rules {
				d.holdSets(chainIn(home, chain), found.sets)
			}
		}
		return nil
	})
	return held
}

func (d dryRun) lookAtLegacy(home node.Object, names chainSet) map[string]error {
	family := legacyFamilies[home.Family]
	if tables, _ := legacyTables(family); !slices.Contains(tables, home.Table) {
		return nil
	}
	table, err := family.Read(home.Table)
	if err != nil {
		return nil
	}
	defer table.Close()
	held := heldInLegacy(table, names)
	for _, c := range table.Chains {
		if len(d.sets) > 0 && (!names[c.Name] || held[c.Name] != nil) {
			d.holdSets(chainIn(home, c.Name), table.Sets(c, func(target string) bool { return c.BuiltIn && names[target] }))
		}
	}
	return held
}

// isOwned reports whether a table has the owner flag, with which only the program that made it can delete it.
func isOwned(table node.Object) bool {
	const ownerFlag = 2
	var flags uint32
	_, _ = withNFTTable(node.Object{Family: table.Family}, nil, func(r chainRemoval) error {
		answer, err := r.conn.Ask(nfnl.NFTables(unix.NFT_MSG_GETTABLE, r.family, nfnl.Attributes{}.WithText(unix.NFTA_TABLE_NAME, table.Name)))
		flags = answer.Get(unix.NFTA_TABLE_FLAGS).Number()
		return err
	})
	return flags&ownerFlag != 0
}
