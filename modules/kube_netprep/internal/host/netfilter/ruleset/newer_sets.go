package ruleset

import (
	"bytes"
	"encoding/binary"

	"golang.org/x/sys/unix"

	"kube_netprep/modules/kube_netprep/internal/host/netfilter/nfnl"
	"kube_netprep/modules/kube_netprep/internal/node"
)

// NewerSets lists the nft sets that crash nft 1.0.6 when it lists them.
//
// A set carries notes for nft's own use. Newer releases note the type of a set that was declared with "type" as an
// expression of the kind "value", and the older release calls a reader for that kind which it does not have.
func NewerSets() []node.Object {
	const typeOfKey, typeOfData, kindOfExpression, itsData, value = 3, 4, 0, 1, 4
	// Each note is its kind, its length and its content.
	isFatal := func(notes []byte, kind byte) bool {
		return bytes.Contains(notes, append(binary.NativeEndian.AppendUint32([]byte{kind, 8, kindOfExpression, 4}, value), itsData, 0))
	}
	r, err := Open()
	if err != nil {
		return nil
	}
	defer r.Close()
	// What cannot be listed has a finding of its own.
	sets, _ := nfnl.Dump(r.conn, nfnl.NFTables(unix.NFT_MSG_GETSET, unix.AF_UNSPEC, nil), func(m nfnl.Message) (node.Object, bool) {
		if notes := m.Attributes.Get(unix.NFTA_SET_USERDATA); !isFatal(notes, typeOfKey) && !isFatal(notes, typeOfData) {
			return node.Object{}, false
		}
		return node.Object{Family: FamilyName(m.Family), Table: m.Attributes.Get(unix.NFTA_SET_TABLE).Text(), Name: m.Attributes.Get(unix.NFTA_SET_NAME).Text()}, true
	})
	return sets
}
