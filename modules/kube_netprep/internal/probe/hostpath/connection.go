package hostpath

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"syscall"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/probe/trace"
)

// podPort is where the second pod listens.
const podPort = 8080

// connection is one leg in one IP stack.
type connection struct {
	// client and server are nil for the host.
	client, server *pod
	// echoes says that the listener is ours, and returns the byte that it is sent.
	echoes bool

	worked bool
	loss   node.Loss
}

// connections starts the listeners, and returns what is to be tried.
func (n *podNetwork) connections(nodePorts []uint16) (all []*connection, err error) {
	first, second := &n.pods[0], &n.pods[1]
	for _, s := range n.stacks {
		target := netip.AddrPortFrom(s.pods[1], podPort)
		if err := second.Do(func() error { return n.listen(target) }); err != nil {
			return nil, fmt.Errorf("could not listen in a test pod: %w", err)
		}
		all = append(all, &connection{client: first, server: second, echoes: true, loss: node.Loss{Leg: node.PodToPod, From: s.pods[0], To: target}})
		if !s.node.IsValid() {
			continue
		}
		for _, port := range nodePorts {
			// Without a listener, the host's own refusal would look like a firewall's. Another program's serves as well.
			target := netip.AddrPortFrom(s.node, port)
			err := n.listen(target)
			if err != nil && !errors.Is(err, unix.EADDRINUSE) {
				return nil, fmt.Errorf("could not listen on %s: %w", target, err)
			}
			all = append(all, &connection{client: first, echoes: err == nil, loss: node.Loss{Leg: node.PodToNode, From: s.pods[0], To: target}})
		}
		all = append(all, &connection{server: second, echoes: true, loss: node.Loss{Leg: node.NodeToPod, From: s.source, To: target}})
	}
	return all, nil
}

func network(address netip.Addr) string {
	if address.Is4() {
		return "tcp4"
	}
	return "tcp6"
}

func (n *podNetwork) listen(address netip.AddrPort) error {
	config := net.ListenConfig{Control: resetOnClose}
	// Asking for multipath TCP can make the kernel load a module.
	config.SetMultipathTCP(false)
	listener, err := config.Listen(context.Background(), network(address.Addr()), address.String())
	if err != nil {
		return err
	}
	n.listeners = append(n.listeners, listener)
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go echo(conn)
		}
	}()
	return nil
}

// echo returns one byte, and waits for the client to hang up.
func echo(conn net.Conn) {
	defer func() { _ = conn.Close() }()
	_ = conn.SetDeadline(time.Now().Add(lastPatience))
	data := make([]byte, 1)
	if _, err := conn.Read(data); err == nil {
		_, _ = conn.Write(data)
		_, _ = conn.Read(data)
	}
}

// resetOnClose leaves no closing socket behind, also after SIGKILL. One would hold a port of the host, or keep a pod's
// namespace and so its interface alive. An accepted socket has the setting from its listener.
func resetOnClose(_, _ string, socket syscall.RawConn) (err error) {
	unreachable := socket.Control(func(fd uintptr) {
		err = unix.SetsockoptLinger(int(fd), unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{Onoff: 1})
	})
	return cmp.Or(unreachable, err)
}

// connectAll tries the connections side by side, and returns those that failed. It gives up early on one that hopeless reports.
func connectAll(connections []*connection, patience time.Duration, hopeless func(*connection) bool) []*connection {
	type ending struct {
		*connection
		crash any
	}
	finished := make(chan ending, len(connections))
	pending := map[*connection]context.CancelFunc{}
	for _, c := range connections {
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		pending[c] = cancel
		go func() {
			defer cancel()
			defer func() { finished <- ending{c, recover()} }()
			err := c.connect(ctx)
			c.worked = err == nil
			// The kernel limits its refusals, so that of an earlier round stands.
			if errno, answered := errors.AsType[unix.Errno](err); answered {
				c.loss.Symptom = errno.Error()
			}
		}()
	}
	look := time.NewTicker(5 * time.Millisecond)
	defer look.Stop()
	for len(pending) > 0 {
		select {
		case ended := <-finished:
			if ended.crash != nil {
				// Only on the caller's goroutine does it become a result.
				panic(ended.crash)
			}
			delete(pending, ended.connection)
		case <-look.C:
			for c, cancel := range pending {
				if hopeless != nil && hopeless(c) {
					cancel()
				}
			}
		}
	}
	return failedOf(connections)
}

func failedOf(connections []*connection) []*connection {
	return slices.DeleteFunc(slices.Clone(connections), func(c *connection) bool { return c.worked })
}

func (c *connection) connect(ctx context.Context) (err error) {
	var conn *net.TCPConn
	dial := func() (err error) {
		dialer := net.Dialer{Control: resetOnClose}
		conn, err = dialer.DialTCP(ctx, network(c.loss.From), netip.AddrPortFrom(c.loss.From, 0), c.loss.To)
		return err
	}
	if c.client == nil {
		err = dial()
	} else {
		err = c.client.Do(dial)
	}
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	if !c.echoes {
		return nil
	}
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	if _, err = conn.Write([]byte{1}); err == nil {
		_, err = conn.Read(make([]byte, 1))
	}
	return err
}

// packets describes both directions of the connection.
func (c *connection) packets() []trace.Match {
	client, server, port := c.loss.From, c.loss.To.Addr(), c.loss.To.Port()
	return []trace.Match{
		{Protocol: unix.IPPROTO_TCP, Source: client, Destination: server, DestinationPort: port},
		{Protocol: unix.IPPROTO_TCP, Source: server, Destination: client, SourcePort: port},
	}
}

func (c *connection) taker(tracer *trace.Tracer) *node.FilterRule {
	for _, match := range c.packets() {
		if rule, taken := tracer.Taker(match); taken {
			return &rule
		}
	}
	return nil
}

// hooks are those that the connection passes. Every IPv6 connection also needs neighbour discovery with the host.
func (c *connection) hooks() []node.Hook {
	hooks := []node.Hook{node.Prerouting, node.Postrouting}
	if c.loss.Leg == node.PodToPod {
		hooks = append(hooks, node.Forward)
	}
	if c.loss.Leg != node.PodToPod || c.loss.From.Is6() {
		hooks = append(hooks, node.Input, node.Output)
	}
	return hooks
}

// detour asks the kernel for the route of each direction that leads to a pod, so that no packet leaves the host.
func (c *connection) detour() *node.Detour {
	ask := func(from netip.Addr, sender *pod, to netip.Addr, receiver *pod) *node.Detour {
		if receiver == nil {
			return nil
		}
		options := &netlink.RouteGetOptions{SrcAddr: from.AsSlice()}
		if sender != nil {
			options.IifIndex = sender.hostLink.Attrs().Index
		}
		routes, err := netlink.RouteGetWithOptions(to.AsSlice(), options)
		if err != nil {
			return &node.Detour{From: from, To: to, Refusal: err.Error()}
		}
		if len(routes) == 0 || routes[0].LinkIndex == receiver.hostLink.Attrs().Index {
			return nil
		}
		detour := &node.Detour{From: from, To: to, Table: routes[0].Table}
		if link, err := netlink.LinkByIndex(routes[0].LinkIndex); err == nil {
			detour.Link = link.Attrs().Name
		}
		return detour
	}
	client, server := c.loss.From, c.loss.To.Addr()
	return cmp.Or(ask(client, c.client, server, c.server), ask(server, c.server, client, c.client))
}
