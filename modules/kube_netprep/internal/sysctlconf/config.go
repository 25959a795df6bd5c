// Package sysctlconf reads sysctl.d files and works out what they leave in the kernel. It touches no machine.
package sysctlconf

// OwnFile is the drop-in that kube_netprep writes.
const OwnFile = "/etc/sysctl.d/zz-kube_netprep.conf"

// Config is the sysctl configuration of a host.
type Config struct{}
