package dial

import (
	"cmp"
	"crypto/rand"
	"encoding/binary"
	"net"
	"net/netip"
	"slices"
	"strings"

	"golang.org/x/net/dns/dnsmessage"
)

// Refusal is a DNS server's answer that is not the one wanted.
type Refusal string

func (r Refusal) Error() string { return "the DNS server answers " + string(r) }

var refusals = map[dnsmessage.RCode]Refusal{
	dnsmessage.RCodeSuccess: "that the name has no address", dnsmessage.RCodeNameError: "NXDOMAIN",
	dnsmessage.RCodeServerFailure: "SERVFAIL", dnsmessage.RCodeRefused: "REFUSED",
}

// Lookup is the Talk that asks for a name's address, and hands it to found. An answer without one is a Refusal, unless its code is accepted.
func Lookup(name string, ipv6 bool, found func(netip.Addr), accepted ...dnsmessage.RCode) Talk {
	return func(conn net.Conn) error {
		asked, err := dnsmessage.NewName(strings.TrimSuffix(name, ".") + ".")
		if err != nil {
			return Refusal("nothing, since that is no name")
		}
		question := dnsmessage.Question{Name: asked, Class: dnsmessage.ClassINET, Type: map[bool]dnsmessage.Type{false: dnsmessage.TypeA, true: dnsmessage.TypeAAAA}[ipv6]}
		header := dnsmessage.Header{ID: binary.BigEndian.Uint16([]byte(rand.Text())), RecursionDesired: true}
		query, err := (&dnsmessage.Message{Header: header, Questions: []dnsmessage.Question{question}}).Pack()
		if err != nil {
			return Refusal("nothing, since that is no name")
		}
		var answer dnsmessage.Message
		if err := Ask(query, func(got []byte) bool { return answer.Unpack(got) == nil && answer.ID == header.ID })(conn); err != nil {
			return err
		}
		for _, record := range answer.Answers {
			switch body := record.Body.(type) {
			case *dnsmessage.AResource:
				found(netip.AddrFrom4(body.A))
				return nil
			case *dnsmessage.AAAAResource:
				found(netip.AddrFrom16(body.AAAA))
				return nil
			}
		}
		if slices.Contains(accepted, answer.RCode) {
			return nil
		}
		return cmp.Or(refusals[answer.RCode], Refusal(answer.RCode.String()))
	}
}
