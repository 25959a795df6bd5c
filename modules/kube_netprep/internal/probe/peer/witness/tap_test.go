package witness

import (
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/modules/kube_netprep/internal/probe/trace"
)

// withOptions is a UDP packet whose IPv4 header has one word of options.
const withOptions = "\x46\x00\x00\x22\x00\x00\x00\x00\x40\x11\x00\x00\xc0\x00\x02\x0b\xc0\x00\x02\x0c\x01\x01\x01\x01" + "\xf0\x00\x21\x18\x00\x0a\x00\x00" + "hi"

func TestParseFindsThePortsBehindOptions(t *testing.T) {
	packet, payload, ok := parse([]byte(withOptions))
	require.True(t, ok)
	assert.Equal(t, trace.Packet{
		Protocol: 17, Source: netip.MustParseAddr("192.0.2.11"), Destination: netip.MustParseAddr("192.0.2.12"), SourcePort: 61440, DestinationPort: 8472,
	}, packet)
	assert.Equal(t, "hi", string(payload))
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(withOptions))
	f.Add(append([]byte{0x60}, make([]byte, 50)...))
	f.Fuzz(func(t *testing.T, b []byte) {
		if packet, payload, ok := parse(b); ok {
			require.True(t, packet.Source.IsValid())
			require.Less(t, len(payload), len(b))
		}
	})
}
