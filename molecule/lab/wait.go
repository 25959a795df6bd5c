package lab

import (
	"fmt"
	"testing"
	"time"
)

// Patience is how long a test waits for something that takes a moment on an idle machine.
const Patience = 2 * time.Minute

// Receive waits for a value, and fails the test if none comes.
func Receive[T any](t testing.TB, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(Patience):
		t.Fatalf("nothing came for %v", Patience)
	}
	return value
}

// Until is a line of shell that waits for a command to succeed, and fails if it never does.
func Until(command string) string {
	return fmt.Sprintf("timeout %.0f sh -c %s", Patience.Seconds(), Quote("until "+command+"; do sleep 0.02; done"))
}
