package conffile

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestShellAgreesOnQuoting(t *testing.T) {
	for _, value := range []string{`a`, `"a b"`, `'a "b"'`, `"it's"`, `a\ b`, `"a\\b"`, `'a\b'`, `"a\b"`, `a"b c"'d'`, `a#b`, `"a" # b`, `""`} {
		want, err := exec.Command("sh", "-c", "X="+value+"\nprintf %s \"$X\"").Output()
		require.NoError(t, err)
		assert.Equal(t, string(want), Variables("X=" + value)["X"], value)
	}
}
