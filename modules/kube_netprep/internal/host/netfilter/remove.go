package netfilter

import (
	"errors"
	"fmt"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"kube_netprep/modules/kube_netprep/internal/node"
)

// leftovers holds why each object is still there.
type leftovers map[node.Object]error

// note records a failure. An object that was already gone is not one.
func (l leftovers) note(o node.Object, err error) {
	if err != nil && !errors.Is(err, unix.ENOENT) {
		l[o] = err
	}
}

// Remove deletes objects that Observe listed, and links, and returns those that are left with the reason.
//
// The jumps from built-in chains to a chain go with it. No other rule is touched: a chain that another chain still refers
// to stays whole, with all that it refers to.
func Remove(objects []node.Object) map[node.Object]error {
	left := leftovers{}
	byKind, chains := group(objects)
	removeServices(byKind[node.KindService], left)
	for home, names := range chains {
		removeChains(home, names, left)
	}
	for _, table := range byKind[node.KindTable] {
		left.note(*table, removeTable(*table))
	}
	removeSets(byKind[node.KindIPSet], len(chains) > 0, left)
	for _, link := range byKind[node.KindLink] {
		if err := servicesLeft(left); err != nil {
			left[*link] = err
		} else {
			left.note(*link, removeLink(link.Name))
		}
	}
	return left
}

// group sorts chains by their home, which is a chain without a name, and the other objects by their kind.
func group(objects []node.Object) (map[node.Kind][]*node.Object, map[node.Object]chainSet) {
	byKind := map[node.Kind][]*node.Object{}
	chains := map[node.Object]chainSet{}
	for i, o := range objects {
		if o.Kind != node.KindChain {
			byKind[o.Kind] = append(byKind[o.Kind], &objects[i])
			continue
		}
		home := chainIn(o, "")
		if chains[home] == nil {
			chains[home] = chainSet{}
		}
		chains[home][o.Name] = true
	}
	return byKind, chains
}

func chainIn(home node.Object, name string) node.Object {
	home.Name = name
	return home
}

// servicesLeft keeps a link for the next attempt, because its addresses tell whose the services are.
func servicesLeft(left leftovers) error {
	for o := range left {
		if o.Kind == node.KindService {
			return errors.New("it is kept until the IPVS services on its addresses are gone")
		}
	}
	return nil
}

func removeLink(name string) error {
	link, err := netlink.LinkByName(name)
	if errors.As(err, &netlink.LinkNotFoundError{}) {
		return nil
	}
	if err != nil {
		return err
	}
	return netlink.LinkDel(link)
}

// chainSet holds names of chains of one table.
type chainSet map[string]bool

// removeChains removes chains of the table that home is in.
func removeChains(home node.Object, names chainSet, left leftovers) {
	remove := removeNFTChains
	if home.Legacy {
		remove = removeLegacyChains
	}
	held, err := remove(home, names)
	for name := range names {
		chain := chainIn(home, name)
		if held[name] != nil {
			left[chain] = held[name]
		} else if err != nil {
			left[chain] = err
		}
	}
}

// hold adds to held each of the named chains that can be reached from a chain that stays, and returns all that stay.
func hold(held map[string]error, staying []string, names chainSet, jumpsOf func(chain string) ([]string, error)) ([]string, error) {
	for i := 0; i < len(staying); i++ {
		targets, err := jumpsOf(staying[i])
		if err != nil {
			return nil, err
		}
		for _, target := range targets {
			if names[target] && held[target] == nil {
				held[target] = fmt.Errorf("a rule in chain %s still jumps to it", staying[i])
				staying = append(staying, target)
			}
		}
	}
	return staying, nil
}

func retryWhile(busy error, deadline time.Time, try func() error) error {
	for {
		if err := try(); !errors.Is(err, busy) || time.Now().After(deadline) {
			return err
		}
		time.Sleep(10 * time.Millisecond)
	}
}
