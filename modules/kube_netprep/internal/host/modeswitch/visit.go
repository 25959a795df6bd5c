// Package modeswitch is a node's part in a switch of kube-proxy's mode: the evidence of what the node would lose, and
// the hold that makes new connections to Services wait while kube-proxy restarts.
package modeswitch

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"kube_netprep/modules/kube_netprep/internal/host/program"
	"kube_netprep/modules/kube_netprep/internal/node"
)

const (
	// Key is the argument that makes a task a visit. Its value is a Visit as JSON text. Only our action plugin sends it.
	Key = "_kube_netprep_switch"
	// HolderFlag is the one argument of the process that Hold runs in.
	HolderFlag = "--switch-hold"

	// socket is an abstract name, which leaves no file behind.
	socket = "@kube_netprep-switch-hold"
	// longestHold bounds what a controller can ask for.
	longestHold = time.Hour
)

// Visit is what the controller asks of a node.
type Visit struct {
	// Step is "look", "hold", "wait" or "release".
	Step string `json:"step"`
	// Mode is the one that kube-proxy is about to start in.
	Mode node.Mode `json:"mode"`
	// Seconds is the deadline of a hold, or the limit of a wait.
	Seconds float64 `json:"seconds"`
	// Patient makes a wait go on after a kube-proxy has failed. On the way back that may still be the earlier one.
	Patient bool `json:"patient"`
	// Services are the addresses and ports to hold, and NodePorts the ports. Both are by protocol: TCP, UDP or SCTP.
	Services  map[string][]netip.AddrPort `json:"services"`
	NodePorts map[string][]uint16         `json:"node_ports"`
}

func (v Visit) limit() time.Duration { return time.Duration(v.Seconds * float64(time.Second)) }

// Result is the task's result.
type Result struct {
	Failed   bool      `json:"failed"`
	Changed  bool      `json:"changed"`
	Msg      string    `json:"msg"`
	Evidence *Evidence `json:"evidence,omitempty"`
	// Unheld says why nothing is held, although the restart is watched.
	Unheld  string   `json:"unheld,omitempty"`
	Outcome *Outcome `json:"outcome,omitempty"`
}

// Respond does what the value of Key asks.
func Respond(value any, checkMode bool) (result Result) {
	var visit Visit
	text, _ := value.(string)
	err := json.Unmarshal([]byte(text), &visit)
	switch {
	case err != nil:
		err = fmt.Errorf("%s is for the switch_mode playbook alone: %w", Key, err)
	case os.Geteuid() != 0:
		err = errors.New("a switch of modes needs root: set become")
	case visit.Step == "look":
		result.Evidence, err = look()
	case checkMode:
		err = errors.New("a hold has no check mode")
	case visit.Step == "release":
		release()
	case visit.Seconds <= 0 || visit.Seconds > longestHold.Seconds():
		err = fmt.Errorf("a hold or a wait lasts more than no time, and at most %v", longestHold)
	case visit.Step == "hold" && slices.Contains(node.Modes, visit.Mode):
		result, err = startHolder(text)
	case visit.Step == "wait":
		result, err = call(visit)
	default:
		err = fmt.Errorf("there is no step %q for the mode %q", visit.Step, visit.Mode)
	}
	if err != nil {
		return Result{Failed: true, Msg: err.Error()}
	}
	return result
}

func startHolder(visit string) (result Result, err error) {
	if err := program.Detach(HolderFlag, visit, &result); err != nil {
		return result, fmt.Errorf("the hold did not start: %w", err)
	}
	return result, nil
}

// release ends the holder, if there is one.
func release() { _, _ = call(Visit{Step: "release"}) }

// call returns when the holder has closed the connection, which after its last answer it does by ending.
func call(visit Visit) (result Result, err error) {
	conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: socket})
	if err != nil || !isRoot(conn) {
		return result, errors.New("the hold is gone: its deadline passed, or something killed it")
	}
	defer func() { _ = conn.Close() }()
	_ = conn.SetDeadline(time.Now().Add(visit.limit() + time.Minute))
	if err = json.NewEncoder(conn).Encode(visit); err == nil {
		err = json.NewDecoder(conn).Decode(&result)
	}
	if err != nil {
		return result, fmt.Errorf("the hold ended before it answered: %w", err)
	}
	_, _ = io.Copy(io.Discard, conn)
	return result, nil
}

// isRoot checks the other side, since any local user can connect to an abstract socket, or make one.
func isRoot(conn *net.UnixConn) (root bool) {
	if raw, err := conn.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			other, err := unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED)
			root = err == nil && other.Uid == 0
		})
	}
	return root
}
