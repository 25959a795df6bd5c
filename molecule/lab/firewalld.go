package lab

// StartFirewalld starts firewalld and its message bus on a node that has that layer, and waits until it answers.
func (h *Host) StartFirewalld() {
	h.t.Helper()
	h.Sh(`mkdir -p /run/dbus; [ -S /run/dbus/system_bus_socket ] || dbus-daemon --system --fork
		setsid firewalld --nofork --nopid </dev/null >/dev/null 2>&1 &
		` + Until("firewall-cmd -q --state"))
}
