package lab

// StartFirewalld is a script that starts firewalld and its message bus, and waits until it answers.
var StartFirewalld = `mkdir -p /run/dbus; [ -S /run/dbus/system_bus_socket ] || dbus-daemon --system --fork
	setsid firewalld --nofork --nopid </dev/null >/dev/null 2>&1 &
	` + Until("firewall-cmd -q --state")

// StartFirewalld starts firewalld on a node that has that layer.
func (h *Host) StartFirewalld() {
	h.t.Helper()
	h.Sh(StartFirewalld)
}
