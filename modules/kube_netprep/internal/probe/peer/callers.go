package peer

import (
	"maps"
	"net/netip"
	"slices"
	"sync"
	"time"

	"kube_netprep/modules/kube_netprep/internal/probe/peer/wire"
)

// callers keeps track of the hosts that probe this one. Their numbers have 16 bits, which bounds its size.
type callers struct {
	mutex    sync.Mutex
	lastSeen map[uint16]time.Time
	finished map[uint16]bool
	from     map[subject]map[uint16]bool
}

type subject struct {
	address netip.Addr
	what    string
}

func (c *callers) see(m wire.Message) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.lastSeen == nil {
		c.lastSeen, c.finished = map[uint16]time.Time{}, map[uint16]bool{}
	}
	c.lastSeen[m.From] = time.Now()
	if m.Kind == wire.Bye {
		c.finished[m.From] = true
	}
}

func (c *callers) hear(address netip.Addr, what string, from uint16) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	key := subject{address, what}
	if c.from == nil {
		c.from = map[subject]map[uint16]bool{}
	}
	if c.from[key] == nil {
		c.from[key] = map[uint16]bool{}
	}
	c.from[key][from] = true
}

func (c *callers) heard() (all []Heard) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	for key, from := range c.from {
		all = append(all, Heard{Address: key.address, What: key.what, From: slices.Sorted(maps.Keys(from))})
	}
	return all
}

// await returns when the responder can stop without failing anyone's probe. A caller that was never heard is waited
// for until settled, and one that was until it says so or has been silent for too long.
func (c *callers) await(expected int, settled time.Time, silence time.Duration) {
	for c.mayStillProbe(expected, settled, silence) {
		time.Sleep(20 * time.Millisecond)
	}
}

func (c *callers) mayStillProbe(expected int, settled time.Time, silence time.Duration) bool {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	for caller, seen := range c.lastSeen {
		if !c.finished[caller] && time.Since(seen) < silence {
			return true
		}
	}
	return len(c.lastSeen) < expected && time.Now().Before(settled)
}
