// Package timeline keeps the short trace of a run that the result carries with -vvv.
package timeline

import (
	"slices"
	"sync"
	"time"
)

// Phase is what a run was doing.
type Phase string

// The phases of the result's trace.
const (
	Wait    Phase = "wait"
	Observe Phase = "observe"
	Plan    Phase = "plan"
	Change  Phase = "change"
	Test    Phase = "test"
)

// Entry is one thing that a run did.
type Entry struct {
	Phase   Phase   `json:"phase"`
	Subject string  `json:"subject"`
	Millis  float64 `json:"ms"`
}

// Log collects entries from any goroutine. A nil Log keeps nothing.
type Log struct {
	mutex   sync.Mutex
	entries []Entry
}

// Time does some work, and notes how long it took.
func (l *Log) Time(phase Phase, subject string, work func()) {
	start := time.Now()
	work()
	if l != nil {
		l.mutex.Lock()
		defer l.mutex.Unlock()
		l.entries = append(l.entries, Entry{phase, subject, float64(time.Since(start).Microseconds()) / 1000})
	}
}

// Entries are in the order in which they ended.
func (l *Log) Entries() []Entry {
	if l == nil {
		return nil
	}
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return slices.Clone(l.entries)
}
