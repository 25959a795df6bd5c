package node_test

import (
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/modules/kube_netprep/internal/node"
)

func TestPortsReadBackAsTheKernelPrintsThem(t *testing.T) {
	for text, want := range map[string]string{"": "", " 8080 , 22,": "22,8080", "5-9,1-4,7": "1-9", "0,65535": "0,65535", "3 - 3": "3"} {
		ports, err := node.ParsePorts(text)
		require.NoError(t, err, text)
		assert.Equal(t, want, ports.String())
	}
	for _, text := range []string{"9-5", "65536", "-1", "1-", "1-2-3", "http", "+1"} {
		_, err := node.ParsePorts(text)
		assert.Error(t, err, text)
	}
}

func TestPortArithmeticAgreesWithBits(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	setOf := func(bits uint64) node.Ports {
		var items []string
		for port := range 64 {
			if bits>>port&1 == 1 {
				items = append(items, strconv.Itoa(port))
			}
		}
		ports, err := node.ParsePorts(strings.Join(items, ","))
		require.NoError(t, err)
		return ports
	}
	for range 500 {
		a, b := random.Uint64()|random.Uint64(), random.Uint64()>>random.IntN(64)
		require.Equal(t, setOf(a|b), setOf(a).Union(setOf(b)))
		require.Equal(t, setOf(a&^b), setOf(a).Without(setOf(b)))
		require.Equal(t, b&^a == 0, setOf(a).Covers(setOf(b)))
	}
}

func FuzzParsePorts(f *testing.F) {
	for _, seed := range []string{"", "30000-32767", "8080, 1-3,2", "9-5", "65536"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		ports, err := node.ParsePorts(text)
		if err != nil {
			return
		}
		again, err := node.ParsePorts(ports.String())
		require.NoError(t, err)
		assert.Equal(t, ports, again)
		assert.Empty(t, ports.Without(again))
	})
}
