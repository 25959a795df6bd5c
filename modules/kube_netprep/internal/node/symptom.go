package node

// Symptom is what the connecting side saw of a test that failed. Programs exchange it, and only Words is for people.
type Symptom string

// The symptoms. A test that worked has none.
const (
	NoAnswer Symptom = "no_answer"
	// Refused is a reset, or the ICMP error for a closed port. A firewall's reject looks the same.
	Refused Symptom = "refused"
	// NoRoute comes from the sender's own routes, or from a router that has none.
	NoRoute Symptom = "no_route"
	// HostUnreachable is a next hop that ARP cannot find, or a firewall's "administratively prohibited".
	HostUnreachable Symptom = "host_unreachable"
	// NotPermitted says that the sender's own firewall took the packet.
	NotPermitted Symptom = "not_permitted"
	TooLarge     Symptom = "too_large"
	// Mute says that the connection opens and then carries nothing, and Stranger that it carries the wrong answer.
	Mute     Symptom = "mute"
	Stranger Symptom = "stranger"
	// NotSent says that the test itself failed, as when it got no socket. It says nothing about the network.
	NotSent Symptom = "not_sent"
)

var symptomWords = map[Symptom]string{
	NoAnswer:        "no answer",
	Refused:         "connection refused",
	NoRoute:         "network is unreachable",
	HostUnreachable: "no route to host",
	NotPermitted:    "operation not permitted",
	TooLarge:        "message too long",
	Mute:            "the connection opens, but carries nothing",
	Stranger:        "something else answers",
	NotSent:         "nothing could be sent",
}

// Words is the symptom as other programs print it, so that an operator recognises it.
func (s Symptom) Words() string { return symptomWords[s] }
