package catalog

// AddressChoice is how a plugin picks the address of its tunnel, or of the routes to its pods, when it is told nothing.
// With the zero value it takes the node's address.
type AddressChoice struct {
	// OfDefaultRoute says that it takes the first address of the default route's interface.
	OfDefaultRoute bool
	// LastBut says that it takes the first address of the last interface whose name begins with none of these.
	LastBut []string
	// Pin tells it to take the node's address. The name of that address's interface stands for <interface>.
	Pin string
	// PinnedAs is the value of tunnel_interface that says so.
	PinnedAs string
}

const (
	// TheInterface stands for an interface's name in an AddressChoice.
	TheInterface = "<interface>"
	// FollowsNode is the value of tunnel_interface for a plugin that was told to take the node's address.
	FollowsNode = "node_address"
)

// Rule is the choice in words.
func (c AddressChoice) Rule() string {
	switch {
	case c.OfDefaultRoute:
		return "the first address of the default route's interface"
	case c.LastBut != nil:
		return "the first address of the host's last interface"
	}
	return "the node's address"
}
