package peer

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestStallsAddUpAndCountBeforeTheNextBeat(t *testing.T) {
	var s stalls
	now := time.Now()
	for _, delay := range []time.Duration{0, 0, time.Second, 0} {
		now = now.Add(heartbeat + delay)
		s.beat(now)
	}
	total, longest := s.until(now)
	assert.Equal(t, []time.Duration{time.Second, time.Second}, []time.Duration{total, longest})
	total, longest = s.until(now.Add(heartbeat + 3*time.Second))
	assert.Equal(t, []time.Duration{4 * time.Second, 3 * time.Second}, []time.Duration{total, longest})
}
