package nlattr

import (
	"testing"

	"github.com/mdlayher/netlink"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func FuzzAttributes(f *testing.F) {
	f.Add([]byte{}, "")
	f.Add([]byte{0, 0, 1, 0}, "KUBE-SERVICES")
	f.Add([]byte{255, 255, 1, 0, 7}, "nat")
	f.Fuzz(func(t *testing.T, raw []byte, text string) {
		for _, value := range Attributes(raw).All() {
			require.LessOrEqual(t, len(value)+unix.SizeofNlAttr, len(raw))
		}
		raw, text = raw[:min(len(raw), 1000)], text[:min(len(text), 1000)]+"."
		ours := Attributes{}.With(1|unix.NLA_F_NESTED, raw).WithText(2, text).WithNumber(3, 7)
		theirs, err := netlink.UnmarshalAttributes(ours)
		require.NoError(t, err)
		require.Len(t, theirs, 3)
		require.Equal(t, string(theirs[0].Data), string(ours.Get(1)))
		require.Equal(t, text, ours.Get(2).Text())
		require.EqualValues(t, 7, ours.Get(3).Number())
	})
}
