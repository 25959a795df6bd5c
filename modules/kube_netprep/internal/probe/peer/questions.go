package peer

import (
	"net/netip"
	"slices"
	"sync"
	"time"

	"kube_netprep/modules/kube_netprep/internal/probe/peer/wire"
)

const (
	// A question is sent this many times within the timeout, and from the witness port after the plain rounds.
	rounds, plainRounds = 8, 2
)

// question is a datagram that waits for its answer.
type question struct {
	lane *lane
	to   netip.AddrPort
	kind wire.Kind
	// size is that of the IP packet, or 0 for the smallest.
	size int
	// optional questions are not waited for, once the others have been answered.
	optional bool

	id       uint32
	answered bool
	err      error
}

// questions hands each answer to the conversation that waits for it.
type questions struct {
	mutex  sync.Mutex
	lastID uint32
	byID   map[uint32]chan<- uint32
}

func (q *questions) add(answers chan<- uint32) uint32 {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	if q.byID == nil {
		q.byID = map[uint32]chan<- uint32{}
	}
	q.lastID++
	q.byID[q.lastID] = answers
	return q.lastID
}

// answer never blocks, since a channel has room for an answer to each of its questions and gets at most one.
func (q *questions) answer(id uint32) {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	if answers, waits := q.byID[id]; waits {
		answers <- id
		delete(q.byID, id)
	}
}

// conversation is some questions to one peer.
type conversation struct {
	*responder
	peer    uint16
	asked   []*question
	answers chan uint32
}

func (r *responder) converse(peer uint16, asked ...*question) *conversation {
	c := &conversation{responder: r, peer: peer, asked: asked, answers: make(chan uint32, len(asked))}
	for _, q := range asked {
		q.id = r.waiting.add(c.answers)
	}
	return c
}

func (c *conversation) end() {
	for _, q := range c.asked {
		c.waiting.answer(q.id)
	}
}

// send sends the questions that have no answer yet, in order.
func (c *conversation) send(fromPort uint16) {
	for _, q := range c.asked {
		if q.answered {
			continue
		}
		payload := c.secret.Seal(wire.Message{Kind: q.kind, From: c.number, To: c.peer, ID: q.id})
		padding := max(0, q.size-ipHeaderSize(q.to.Addr())-headerSize-len(payload))
		q.err = q.lane.send(q.to, fromPort, append(payload, make([]byte, padding)...))
	}
}

// await takes answers until done holds or the time is up, and returns whether it holds.
func (c *conversation) await(limit time.Duration, done func() bool) bool {
	timer := time.NewTimer(limit)
	defer timer.Stop()
	for !done() {
		select {
		case id := <-c.answers:
			c.asked[slices.IndexFunc(c.asked, func(q *question) bool { return q.id == id })].answered = true
		case <-timer.C:
			// On a starved host both can be ready at once, and the answers count.
			if len(c.answers) == 0 {
				return false
			}
			timer.Reset(0)
		}
	}
	return true
}

// ask repeats the questions until they are answered or the timeout has passed.
func (r *responder) ask(peer uint16, asked ...*question) {
	c := r.converse(peer, asked...)
	defer c.end()
	done := func() bool {
		return !slices.ContainsFunc(asked, func(q *question) bool { return !q.answered && !q.optional })
	}
	port := r.plainPort
	for round := range rounds {
		if round == plainRounds {
			port = r.witnessPort
		}
		if c.send(port); c.await(r.timeout/rounds, done) {
			return
		}
	}
}
