package netfilter

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"kube_netprep/modules/kube_netprep/internal/host/netfilter/xtables"
	"kube_netprep/modules/kube_netprep/internal/node"
)

const (
	// xtablesLock is where the writers of legacy tables take turns, each replacing a table whole.
	xtablesLock = "/run/xtables.lock"
	lockWait    = 10 * time.Second
)

var legacyFamilies = map[string]xtables.Family{"ip": xtables.IPv4, "ip6": xtables.IPv6}

func legacyTables(family xtables.Family) ([]string, error) {
	names, err := os.ReadFile(family.TablesFile)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return strings.Fields(string(names)), err
}

func observeLegacy(family xtables.Family, seen *node.Netfilter) error {
	names, err := legacyTables(family)
	if err != nil {
		return err
	}
	for _, name := range names {
		table, err := family.Read(name)
		if errors.Is(err, unix.EAFNOSUPPORT) {
			// IPv6 is off, so its tables hold nothing and see no packet.
			return nil
		}
		if err != nil {
			return err
		}
		table.Close()
		seen.Objects = slices.Grow(seen.Objects, len(table.Chains))
		for _, c := range table.Chains {
			chain := node.Object{Kind: node.KindChain, Family: family.Name, Table: name, Name: c.Name, Legacy: true}
			seen.Objects = append(seen.Objects, chain)
			seen.LegacyRules = seen.LegacyRules || c.Rules > 0
		}
	}
	return nil
}

func removeLegacyChains(home node.Object, names chainSet) (map[string]error, error) {
	family := legacyFamilies[home.Family]
	if tables, err := legacyTables(family); !slices.Contains(tables, home.Table) {
		return nil, err
	}
	unlock, err := lockLegacy(lockWait)
	if err != nil {
		return nil, err
	}
	defer unlock()
	table, err := family.Read(home.Table)
	if err != nil {
		return nil, err
	}
	defer table.Close()

	held := heldInLegacy(table, names)
	return held, table.Delete(
		func(chain string) bool { return names[chain] && held[chain] == nil },
		func(chain string) bool { return names[chain] })
}

func heldInLegacy(table *xtables.Table, names chainSet) map[string]error {
	var staying []string
	index := make(map[string]int, len(table.Chains))
	for i, c := range table.Chains {
		index[c.Name] = i
		if !c.BuiltIn && !names[c.Name] {
			staying = append(staying, c.Name)
		}
	}
	held := map[string]error{}
	// The table is a copy, so reading it cannot fail.
	_, _ = hold(held, staying, names, func(chain string) ([]string, error) { return table.Jumps(table.Chains[index[chain]]), nil })
	return held
}

func lockLegacy(wait time.Duration) (unlock func(), err error) {
	file, err := os.Open(xtablesLock)
	if errors.Is(err, fs.ErrNotExist) {
		return func() {}, nil
	}
	if err != nil {
		return nil, err
	}
	unlock = func() { _ = file.Close() }
	lock := func() error { return unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB) }
	if err := retryWhile(unix.EWOULDBLOCK, time.Now().Add(wait), lock); err != nil {
		unlock()
		return nil, fmt.Errorf("another program holds %s: %w", xtablesLock, err)
	}
	return unlock, nil
}
