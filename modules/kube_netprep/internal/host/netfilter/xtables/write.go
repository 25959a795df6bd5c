package xtables

import "slices"

// Unhooked stands for a chain that no packet reaches.
const Unhooked = -1

// Extension is a match or a target.
type Extension struct {
	Name     string
	Target   bool
	Revision uint8
	// Options is its C structure, padded to a multiple of 8 bytes.
	Options []byte
}

// Rule is a rule to write.
type Rule struct {
	// Hook is a netfilter hook, or Unhooked.
	Hook int
	// Protocol is the number of the IP protocol that it applies to.
	Protocol uint8
	// Extensions are its matches, and then at most one target.
	Extensions []Extension
}

// Write replaces all of a table with these rules.
func (f Family) Write(table string, rules []Rule) error {
	old, err := f.outlineOf(table)
	if err != nil {
		return err
	}
	o := outline{Name: old.Name, Hooks: old.Hooks}
	buffer := make([]byte, replaceHeader)
	add := func(protocol uint8, extensions ...Extension) {
		buffer = f.appendEntry(buffer, protocol, extensions)
		o.Entries, o.Bytes = o.Entries+1, uint32(len(buffer)-replaceHeader)
	}
	addRules := func(hook int) {
		for _, r := range rules {
			if r.Hook == hook {
				add(r.Protocol, r.Extensions...)
			}
		}
	}
	for hook := range hookCount {
		if o.hasHook(hook) {
			o.Starts[hook] = o.Bytes
			addRules(hook)
			o.Ends[hook] = o.Bytes
			add(0, standardTarget(verdictAccept))
		}
	}
	add(0, head("unhooked"))
	addRules(Unhooked)
	add(0, standardTarget(verdictReturn))
	add(0, head(headTarget))
	_, err = f.replace(o, old.Entries, buffer)
	return err
}

func (f Family) appendEntry(buffer []byte, protocol uint8, extensions []Extension) []byte {
	if !extensions[len(extensions)-1].Target {
		extensions = append(slices.Clip(extensions), standardTarget(verdictReturn))
	}
	raw := make([]byte, f.entrySize)
	native.PutUint16(raw[f.protocolAt:], uint16(protocol))
	if f == IPv6 && protocol != 0 {
		const flagsAfterProtocol, matchProtocol = 3, 1
		raw[f.protocolAt+flagsAfterProtocol] = matchProtocol
	}
	for _, e := range extensions {
		if e.Target {
			native.PutUint16(raw[f.sizesAt:], uint16(len(raw)))
		}
		header := make([]byte, extensionHeader)
		native.PutUint16(header, uint16(extensionHeader+len(e.Options)))
		copy(header[2:], e.Name)
		header[extensionHeader-1] = e.Revision
		raw = slices.Concat(raw, header, e.Options)
	}
	native.PutUint16(raw[f.sizesAt+2:], uint16(len(raw)))
	return append(buffer, raw...)
}

func standardTarget(verdict int32) Extension {
	options := make([]byte, 8)
	native.PutUint32(options, uint32(verdict))
	return Extension{Target: true, Options: options}
}

func head(chain string) Extension {
	options := make([]byte, nameSize)
	copy(options, chain)
	return Extension{Name: headTarget, Target: true, Options: options}
}
