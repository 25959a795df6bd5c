package network

import (
	"fmt"
	"slices"
	"strings"

	"kube_netprep/modules/kube_netprep/internal/format/conffile"
	"kube_netprep/modules/kube_netprep/internal/host/hostfs"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/words"
)

// ipv6Off returns nil while a new link would get IPv6, and when that cannot be told.
func ipv6Off(r hostfs.Root) *node.Cause {
	if r.Exists("/proc/sys/net/ipv6") {
		return ipv6Switch(r)
	}
	if !r.Exists("/proc/sys/net/ipv4") {
		return nil
	}
	if cause := ipv6Parameter(r, "disable"); cause != nil {
		return cause
	}
	return &node.Cause{
		Subject: "ipv6",
		Seen:    "the kernel has no IPv6, or its ipv6 module is not loaded",
		Fix:     "remove what blocks the ipv6 module from /etc/modprobe.d and run modprobe ipv6, or boot a kernel that has IPv6",
	}
}

// ipv6Switch goes by the default for new links. Writing the key for all links sets that too, and has no effect of its own.
func ipv6Switch(r hostfs.Root) *node.Cause {
	if !conffile.Switch(r.Word("/proc/sys/net/ipv6/conf/default/disable_ipv6"), false) {
		return nil
	}
	if cause := ipv6Parameter(r, "disable_ipv6"); cause != nil {
		return cause
	}
	key := "net.ipv6.conf.default.disable_ipv6"
	if conffile.Switch(r.Word("/proc/sys/net/ipv6/conf/all/disable_ipv6"), false) {
		key = "net.ipv6.conf.all.disable_ipv6"
	}
	return &node.Cause{Subject: key, Seen: key + " is 1", Fix: "run sysctl -w " + key + "=0"}
}

// ipv6Parameter finds where a parameter of the ipv6 module was switched on.
func ipv6Parameter(r hostfs.Root, name string) *node.Cause {
	subject := "ipv6." + name
	for word := range strings.FieldsSeq(r.Text("/proc/cmdline")) {
		if value, found := strings.CutPrefix(word, subject+"="); found && conffile.Switch(value, false) {
			return &node.Cause{
				Subject: subject,
				Seen:    "the kernel command line has " + word,
				Fix:     "remove " + words.Command(word) + " from the kernel command line and reboot",
			}
		}
	}
	// A line in modprobe.d has no effect on a built-in module.
	if !conffile.Switch(r.Word("/sys/module/ipv6/parameters/"+name), false) {
		return nil
	}
	directive := "options ipv6 " + name + "=1"
	for _, file := range r.DropIns(hostfs.Layered("modprobe.d")...) {
		for i, line := range strings.Split(r.Text(file), "\n") {
			if fields := strings.Fields(line); len(fields) > 2 && fields[0] == "options" && fields[1] == "ipv6" && slices.Contains(fields, name+"=1") {
				return &node.Cause{
					Subject: subject,
					Seen:    fmt.Sprintf("%s:%d has %q", file, i+1, directive),
					Fix:     fmt.Sprintf("remove %s=1 from %s and reboot", name, words.Command(file)),
				}
			}
		}
	}
	return &node.Cause{
		Subject: subject,
		Seen:    "the ipv6 module was loaded with " + name + "=1",
		Fix:     fmt.Sprintf("remove %q from modprobe.d, rebuild the initramfs and reboot", directive),
	}
}
