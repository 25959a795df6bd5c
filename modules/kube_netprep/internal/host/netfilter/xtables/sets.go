package xtables

import "golang.org/x/sys/unix"

// SetsOf returns the kernel's numbers for the ipsets that a match or a target uses, given its name and options.
func SetsOf(extension string, options []byte) []uint16 {
	const secondSetAt = 4
	switch {
	case len(options) < secondSetAt+2:
		return nil
	case extension == "set":
		return []uint16{native.Uint16(options)}
	case extension == "SET":
		return []uint16{native.Uint16(options), native.Uint16(options[secondSetAt:])}
	}
	return nil
}

// SetNumber returns the number by which rules refer to an ipset.
func SetNumber(name string) (uint16, error) {
	// The request is struct ip_set_req_get_set, in which the answer overwrites the name.
	const option, getByName, protocol, nameAt, noSuchSet = 83, 6, 6, 8, 0xffff
	request := make([]byte, nameAt+nameSize)
	native.PutUint32(request, getByName)
	native.PutUint32(request[4:], protocol)
	copy(request[nameAt:nameAt+nameSize-1], name)
	if err := IPv4.option(unix.SYS_GETSOCKOPT, option, request); err != nil {
		return 0, err
	}
	if number := native.Uint16(request[nameAt:]); number != noSuchSet {
		return number, nil
	}
	return 0, unix.ENOENT
}

// Sets returns the numbers of the ipsets that the rules of a chain use, leaving out the rules whose jump is unwanted.
func (t *Table) Sets(c Chain, unwanted func(target string) bool) []uint16 {
	var sets []uint16
	for e := range t.entries(c.start, c.end) {
		if unwanted(t.jumpOf(e)) {
			continue
		}
		for rest := e.raw[t.family.entrySize:]; len(rest) >= extensionHeader; {
			extension := rest[:native.Uint16(rest)]
			sets = append(sets, SetsOf(text(extension[2:extensionHeader-1]), extension[extensionHeader:])...)
			rest = rest[len(extension):]
		}
	}
	return sets
}
