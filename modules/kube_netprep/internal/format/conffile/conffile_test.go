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

func TestABackslashContinuesALineOfAUnit(t *testing.T) {
	const text = "[Service]\nExecStop=/usr/sbin/nft \\\n# a note\n  flush ruleset\n# ends here \\\nA=b\\\\\nC=d\n"
	assert.Equal(t, []Assignment{{"Service", "ExecStop", "/usr/sbin/nft    flush ruleset", 2}, {"Service", "A", `b\\`, 6}, {"Service", "C", "d", 7}}, Unit(text))
}
