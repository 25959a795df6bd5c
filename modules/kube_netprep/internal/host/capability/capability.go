// Package capability says what this process may do. In a container, root is often without some capabilities.
package capability

import "golang.org/x/sys/unix"

// Held reports whether the process has a capability, such as unix.CAP_NET_ADMIN. It is true when that cannot be told.
func Held(capability uint) bool {
	var sets [2]unix.CapUserData
	err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0])
	return err != nil || sets[capability/32].Effective&(1<<(capability%32)) != 0
}
