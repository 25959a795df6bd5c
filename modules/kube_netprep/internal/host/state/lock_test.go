package state

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A process never waits for its own lock, so the test runs itself again to be the one that waits.
func TestAWaitNamesWhoHoldsTheLock(t *testing.T) {
	const variable = "TEST_LOCK_FILE"
	if path := os.Getenv(variable); path != "" {
		_, err := lock(path, true, 50*time.Millisecond)
		fmt.Println(err)
		return
	}
	path := filepath.Join(t.TempDir(), "lock")
	wait := func() string {
		waiter := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
		waiter.Env = append(os.Environ(), variable+"="+path)
		out, err := waiter.Output()
		require.NoError(t, err)
		return string(out)
	}
	unlock, err := lock(path, false, 0)
	require.NoError(t, err)
	info, err := os.Stat(path)
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o600), info.Mode())
	assert.Contains(t, wait(), fmt.Sprintf("process %d (state.test) has held %s", os.Getpid(), path))

	unlock()
	assert.Contains(t, wait(), "<nil>")
	assert.NoFileExists(t, path)
}
