// Package bus talks to daemons over the system's D-Bus. It never starts one.
package bus

import (
	"context"
	"fmt"
	"time"

	"github.com/godbus/dbus/v5"
)

// Daemon is a connection to one daemon. After a call has failed, further calls do nothing.
type Daemon struct {
	name   string
	conn   *dbus.Conn
	ctx    context.Context
	cancel func()
	err    error
}

// Open connects to the bus. All calls together may take as long as the limit.
func Open(name string, limit time.Duration) *Daemon {
	d := &Daemon{name: name}
	d.ctx, d.cancel = context.WithTimeout(context.Background(), limit)
	// The address is fixed, so that no variable of the caller's session leads to another bus.
	d.conn, d.err = dbus.Connect("unix:path=/run/dbus/system_bus_socket", dbus.WithContext(d.ctx))
	return d
}

// Call stores a method's answer in result, unless that is nil.
func (d *Daemon) Call(result any, path dbus.ObjectPath, method string, arguments ...any) {
	if d.err != nil {
		return
	}
	call := d.conn.Object(d.name, path).CallWithContext(d.ctx, method, dbus.FlagNoAutoStart, arguments...)
	if d.err = call.Err; d.err == nil && result != nil {
		d.err = call.Store(result)
	}
	if d.err != nil && d.ctx.Err() != nil {
		d.err = fmt.Errorf("no answer to %s in time", method)
	}
}

// Close returns the first error of the connection or of a call.
func (d *Daemon) Close() error {
	d.cancel()
	return d.err
}
