package peer

import (
	"sync"
	"time"
)

const heartbeat = 100 * time.Millisecond

// stalls notices when the process gets no CPU. A timeout that passes meanwhile says nothing about the network.
type stalls struct {
	mutex sync.Mutex
	// due is when the next beat should come.
	due time.Time
	// total and longest are of the delays of all beats so far.
	total, longest time.Duration
}

func (s *stalls) watch() {
	for {
		s.beat(time.Now())
		time.Sleep(heartbeat)
	}
}

func (s *stalls) beat(now time.Time) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.total, s.longest = s.until(now)
	s.due = now.Add(heartbeat)
}

// read counts a stall that has just ended too, since the caller may wake before the heartbeat does.
func (s *stalls) read() (total, longest time.Duration) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.until(time.Now())
}

func (s *stalls) until(now time.Time) (total, longest time.Duration) {
	// Any busy host delays a beat a little.
	delay := now.Sub(s.due)
	if s.due.IsZero() || delay < heartbeat {
		return s.total, s.longest
	}
	return s.total + delay, max(s.longest, delay)
}
