// Package xtables reads and writes the tables of the legacy iptables back end, which the kernel hands over whole through
// socket options. The layouts are those of linux/netfilter_ipv4/ip_tables.h and its IPv6 twin, on every architecture
// that aligns a 64-bit number to 8 bytes.
//
// The Go libraries for this back end all run the iptables program. That would not do here: a containerised kube-proxy
// brings its own, so a host can hold legacy rules and have no program that lists them. Running one also loads modules and
// creates tables, which check mode must not do.
package xtables

import (
	"bytes"
	"encoding/binary"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Family is IPv4 or IPv6, with the places of the fields of its rules.
type Family struct {
	// Name is nft's word.
	Name string
	// TablesFile lists the tables that exist in this network namespace.
	TablesFile string

	domain, level, revisionOption  int
	protocolAt, sizesAt, entrySize int
}

// The two families.
var (
	IPv4 = Family{"ip", "/proc/net/ip_tables_names", unix.AF_INET, unix.SOL_IP, 66, 80, 88, 112}
	IPv6 = Family{"ip6", "/proc/net/ip6_tables_names", unix.AF_INET6, unix.SOL_IPV6, 68, 128, 140, 168}
)

const (
	optionInfo, optionEntries     = 64, 65
	optionReplace, optionCounters = 64, 65

	nameSize      = 32
	hookCount     = 5
	listHeader    = 40
	replaceHeader = 96
	counterSize   = 16
)

var native = binary.NativeEndian

// outline is struct ipt_getinfo.
type outline struct {
	Name           [nameSize]byte
	Hooks          uint32
	Starts, Ends   [hookCount]uint32
	Entries, Bytes uint32
}

func (o outline) hasHook(hook int) bool { return o.Hooks&(1<<hook) != 0 }

// option gets or sets a socket option of the family, in the network namespace of the calling thread.
func (f Family) option(call uintptr, option int, value []byte) error {
	fd, err := unix.Socket(f.domain, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(fd) }()
	if call == unix.SYS_SETSOCKOPT {
		return unix.SetsockoptString(fd, f.level, option, unsafe.String(&value[0], len(value)))
	}
	size := uint32(len(value))
	_, _, errno := unix.Syscall6(call, uintptr(fd), uintptr(f.level), uintptr(option),
		uintptr(unsafe.Pointer(&value[0])), uintptr(unsafe.Pointer(&size)), 0)
	if errno != 0 {
		return errno
	}
	return nil
}

// outlineOf creates the table if it does not exist yet.
func (f Family) outlineOf(table string) (outline, error) {
	var o outline
	raw := make([]byte, binary.Size(o))
	copy(raw[:nameSize-1], table)
	if err := f.option(unix.SYS_GETSOCKOPT, optionInfo, raw); err != nil {
		return o, err
	}
	_, err := binary.Decode(raw, native, &o)
	return o, err
}

// replace installs the entries that follow replaceHeader free bytes in buffer, and returns the counters of the old ones.
func (f Family) replace(o outline, oldEntries uint32, buffer []byte) ([]byte, error) {
	counters := make([]byte, oldEntries*counterSize)
	var pinner runtime.Pinner
	pinner.Pin(&counters[0])
	defer pinner.Unpin()
	header := struct {
		Name                  [nameSize]byte
		Hooks, Entries, Bytes uint32
		Starts, Ends          [hookCount]uint32
		OldEntries            uint32
		Counters              uint64
	}{o.Name, o.Hooks, o.Entries, o.Bytes, o.Starts, o.Ends, oldEntries, uint64(uintptr(unsafe.Pointer(&counters[0])))}
	if _, err := binary.Encode(buffer, native, header); err != nil {
		return nil, err
	}
	return counters, f.option(unix.SYS_SETSOCKOPT, optionReplace, buffer[:replaceHeader+o.Bytes])
}

// Find asks whether the kernel has a match or a target, without using it.
func (f Family) Find(e Extension) error {
	query := make([]byte, 30)
	copy(query, e.Name)
	query[29] = e.Revision
	option := f.revisionOption
	if e.Target {
		option++
	}
	return f.option(unix.SYS_GETSOCKOPT, option, query)
}

func text(field []byte) string {
	name, _, _ := bytes.Cut(field, []byte{0})
	return string(name)
}
