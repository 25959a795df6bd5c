package wire_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/modules/kube_netprep/internal/probe/peer/wire"
)

const secret wire.Secret = "the secret of this run"

var ask = wire.Message{Kind: wire.Ask, From: 3, To: 4999, ID: 1 << 31, Length: wire.MaxLength}

func TestOnlyAWholeMessageOfThisRunOpens(t *testing.T) {
	sealed := secret.Seal(ask)
	opened, ok := secret.Open(append(slices.Clone(sealed), "padding"...))
	require.True(t, ok)
	assert.Equal(t, ask, opened)

	refused := [][]byte{
		wire.Secret("another run's").Seal(ask),
		secret.Seal(wire.Message{Kind: wire.Bye + 1}),
		secret.Seal(wire.Message{Kind: wire.Ask, Length: wire.MaxLength + 1}),
	}
	for bit := range 8 * wire.Size {
		flipped := slices.Clone(sealed)
		flipped[bit/8] ^= 1 << (bit % 8)
		refused = append(refused, flipped, sealed[:bit/8])
	}
	for _, b := range refused {
		_, ok := secret.Open(b)
		assert.False(t, ok, "%x", b)
	}
}

func FuzzOpen(f *testing.F) {
	f.Add(secret.Seal(ask))
	f.Add(append(secret.Seal(ask.Reply()), 0, 0))
	f.Add([]byte("GET / HTTP/1.1\r\nHost: node\r\n\r\n  "))
	f.Fuzz(func(t *testing.T, b []byte) {
		if m, ok := secret.Open(b); ok {
			require.Equal(t, b[:wire.Size], secret.Seal(m))
			require.LessOrEqual(t, m.Length, uint16(wire.MaxLength))
		}
	})
}
