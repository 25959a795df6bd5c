package modeswitch

import (
	"encoding/json"
	"net"
	"os"
	"slices"
	"time"

	"kube_netprep/modules/kube_netprep/internal/node"
)

// Outcome is how a restart of kube-proxy went.
type Outcome struct {
	// State is "serving", or why not: "not_stopped", "not_started", "exited", "cannot_write", "other_mode" or "not_synced".
	State string `json:"state"`
	// Running is the mode that kube-proxy last reported.
	Running node.Mode `json:"running"`
	// Restart is the seconds from the end of the old kube-proxy until the new one had written its rules. Gap is the part
	// of that in which new connections could have to wait.
	Restart float64 `json:"restart"`
	Gap     float64 `json:"gap"`
	// Held counts the packets that were dropped, for their senders to send again.
	Held uint64 `json:"held"`
	// Reset counts the open connections through IPVS when kube-proxy left ipvs mode.
	Reset int `json:"reset"`
}

const (
	pollEvery = 50 * time.Millisecond
	// lingering covers a second IP stack, whose first sync older releases of kube-proxy do not report apart.
	lingering = time.Second
	// finishing lets the short calls through IPVS end. Kubernetes takes longer than this to start the next kube-proxy.
	finishing = 300 * time.Millisecond
)

// holder follows one restart of kube-proxy. Its table goes when it ends, however it ends.
type holder struct {
	Visit
	table   *table
	outcome Outcome
	// old is the kube-proxy that is to be replaced, and fresh the latest one after it.
	old, fresh       []int
	leavesIPVS       bool
	stopped, started time.Time
	served           time.Time
	// failure is the state that showed that waiting is of no use.
	failure string
}

// Hold is the process that a visit starts. It reads that visit from its input, and answers once it is in place.
func Hold() error {
	h := &holder{}
	if err := json.NewDecoder(os.Stdin).Decode(&h.Visit); err != nil {
		return err
	}
	time.AfterFunc(h.limit(), func() { os.Exit(0) })

	var ready Result
	if err := h.arm(); err != nil {
		ready.Unheld = err.Error()
	}
	// The hold of an earlier step ends only now that this one stands.
	release()
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: socket})
	if err != nil {
		ready = Result{Failed: true, Msg: "the hold cannot listen: " + err.Error()}
	}
	if said := json.NewEncoder(os.Stdout).Encode(ready); err != nil || said != nil {
		return err
	}
	h.serve(accept(listener))
	// The next holder takes the name as soon as its caller is hung up on.
	return listener.Close()
}

func (h *holder) arm() (err error) {
	proxy := observeProxy()
	if proxy.mode != "" && proxy.mode != h.Mode {
		h.old, h.leavesIPVS = proxy.pids, proxy.mode == node.IPVS && proxy.hasSynced()
	}
	if proxy.serves(h.Visit) {
		h.outcome = Outcome{State: "serving", Running: proxy.mode}
		h.served = time.Now()
		return nil
	}
	if h.table, err = newTable(h.Visit); err != nil {
		return err
	}
	// IPVS takes a packet only after the hold has seen it, so in ipvs mode every new connection would wait. There the
	// hold begins when kube-proxy has ended, which is well before the next one removes its rules.
	if h.leavesIPVS {
		return nil
	}
	return h.table.hold(false)
}

type request struct {
	Visit
	conn *net.UnixConn
}

func accept(listener *net.UnixListener) <-chan request {
	requests := make(chan request)
	go func() {
		for {
			conn, err := listener.AcceptUnix()
			if err != nil {
				return
			}
			if r := (request{conn: conn}); isRoot(conn) && json.NewDecoder(conn).Decode(&r.Visit) == nil {
				requests <- r
			} else {
				_ = conn.Close()
			}
		}
	}()
	return requests
}

// serve ends when it has reported success. After a failure the hold stays, so that calls wait for the way back.
func (h *holder) serve(requests <-chan request) {
	var waiting request
	var until time.Time
	for pause := pollEvery; ; {
		select {
		case r := <-requests:
			if r.Step == "release" {
				_ = json.NewEncoder(r.conn).Encode(Result{})
				return
			}
			waiting, until = r, time.Now().Add(r.limit())
		case <-time.After(pause):
		}
		// A node that is short of CPU needs it for kube-proxy.
		began := time.Now()
		if h.served.IsZero() {
			h.follow()
		}
		pause = min(max(pollEvery, 5*time.Since(began)), 20*pollEvery)
		done := !h.served.IsZero()
		if done && h.table != nil {
			if h.Mode != node.IPVS {
				time.Sleep(lingering)
			}
			h.outcome.Held, h.table = h.table.close(), nil
		}
		hopeless := !done && !waiting.Patient && h.failure != ""
		if waiting.conn != nil && (done || hopeless || time.Now().After(until)) {
			outcome := h.outcome
			if hopeless {
				outcome.State = h.failure
			}
			_ = json.NewEncoder(waiting.conn).Encode(Result{Outcome: &outcome})
			if done {
				return
			}
			_, waiting = waiting.conn.Close(), request{}
		}
	}
}

func (h *holder) follow() {
	if slices.ContainsFunc(h.old, isRunning) {
		h.outcome.State = "not_stopped"
		return
	}
	if h.stopped.IsZero() {
		h.stopped, h.old = time.Now(), nil
		if h.leavesIPVS {
			h.leaveIPVS()
		}
	}
	proxy, now := observeProxy(), time.Now()
	h.outcome.Running = proxy.mode
	if len(proxy.pids) > 0 && h.started.IsZero() {
		h.started = now
	}
	if len(h.fresh) > 0 && !proxy.isAmong(h.fresh) {
		h.failure = "exited"
	}
	h.fresh = proxy.pids

	switch {
	case proxy.serves(h.Visit):
		h.served = now
		h.outcome.State, h.outcome.Restart, h.outcome.Gap = "serving", now.Sub(h.stopped).Seconds(), now.Sub(h.started).Seconds()
	case len(proxy.pids) == 0:
		h.outcome.State = "not_started"
	case proxy.mode != "" && proxy.mode != h.Mode:
		h.outcome.State = "other_mode"
		// kube-proxy has only restarted, and in ipvs mode the hold would stop every new connection until its deadline.
		if proxy.mode == node.IPVS && proxy.hasSynced() && h.table != nil {
			h.outcome.Held, h.table = h.table.close(), nil
		}
	case proxy.cannotWrite():
		h.outcome.State, h.failure = "cannot_write", "cannot_write"
	default:
		h.outcome.State = "not_synced"
	}
}

// leaveIPVS removes kube-proxy's IPVS services and their addresses behind the hold. The next kube-proxy would do that
// only after it had removed the rules that they need, and in iptables mode not at all.
func (h *holder) leaveIPVS() {
	holding := h.table != nil && h.table.hold(true) == nil
	time.Sleep(finishing)
	h.started, h.outcome.Reset = h.stopped, openConnections()
	if holding {
		removeProxyServices(h.NodePorts)
	}
}
