package peer

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"regexp"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"kube_netprep/modules/kube_netprep/internal/host/program"
	"kube_netprep/modules/kube_netprep/internal/probe/peer/wire"
)

const (
	// Key is the argument that makes a task a visit. Its value is a Visit as JSON text. Only our action plugin sends it.
	Key = "_kube_netprep_connectivity"
	// ResponderFlag is the one argument of the process that Serve runs in.
	ResponderFlag = "--connectivity-responder"

	// socketPrefix begins an abstract name, which leaves no file behind.
	socketPrefix = "@kube_netprep-connectivity-"
	// patience bounds each exchange with a responder that has no waiting of its own.
	patience = time.Minute
)

var errGone = errors.New("the responder is gone: its deadline passed, another run replaced it, or something killed it")

// Visit is what the controller asks of a host.
type Visit struct {
	// Step is "start", "probe" or "collect". One host gets "start", "gather" and "judge" instead.
	// A later run sends "quit" to the responder of an earlier one.
	Step string `json:"step"`
	// Run names the run. It is no secret.
	Run string `json:"run"`

	Secret wire.Secret `json:"secret,omitempty"`
	Number uint16      `json:"number,omitempty"`
	// Timeout is how long a probe waits, and Lifetime how long the responder lives at most. Both are in seconds.
	Timeout  float64 `json:"timeout,omitempty"`
	Lifetime float64 `json:"lifetime,omitempty"`
	// CrossSubnet is for InputOf. No option says it, since it changes nothing that a host needs.
	CrossSubnet bool `json:"cross_subnet,omitempty"`
	// Doctor makes the responder the doctor's, and has the judge give a diagnosis.
	Doctor *Consultation `json:"doctor,omitempty"`

	Order Order `json:"order"`

	// Settle is how many seconds it may still take until every caller has begun to probe this host.
	Settle float64 `json:"settle,omitempty"`

	// Case is what "judge" is to judge, as JSON in gzip. It grows with the cluster, and a task's arguments are limited.
	Case []byte `json:"case,omitempty"`
}

// Result is the task's result.
type Result struct {
	Failed  bool    `json:"failed"`
	Changed bool    `json:"changed"`
	Msg     string  `json:"msg"`
	Host    *Host   `json:"host,omitempty"`
	Report  *Report `json:"report,omitempty"`
	// Verdict is a verdict.Verdict, or a live.Diagnosis.
	Verdict any `json:"verdict,omitempty"`
	// Gone says that the visit failed because the responder had ended.
	Gone bool `json:"gone,omitempty"`
}

// launch is what a new responder reads from its standard input.
type launch struct {
	Visit Visit
	Input Input
	Host  Host
}

// Respond does what the value of Key asks. Only the first visit needs the input.
func Respond(value any, input func(Visit) (Input, error)) Result {
	var visit Visit
	text, _ := value.(string)
	err := json.Unmarshal([]byte(text), &visit)
	var result Result
	switch {
	case err != nil:
		err = fmt.Errorf("%s is for the connectivity playbook alone: %w", Key, err)
	case os.Geteuid() != 0:
		err = errors.New("this test needs root: set become")
	case visit.Step == "start":
		result, err = start(visit, input)
	case visit.Step == "judge":
		_, _ = call(socketPrefix+visit.Run, Visit{Step: "quit"}) // Another host may stand in, whose responder has ended.
		result, err = judge(visit)
	default:
		result, err = call(socketPrefix+visit.Run, visit)
	}
	if err != nil {
		return Result{Failed: true, Msg: err.Error(), Gone: errors.Is(err, errGone)}
	}
	return result
}

func start(visit Visit, input func(Visit) (Input, error)) (result Result, err error) {
	if len(visit.Secret) < 16 || visit.Timeout <= 0 || visit.Lifetime <= 0 {
		return result, errors.New("a responder needs a secret, a timeout and a lifetime")
	}
	if visit.Doctor != nil {
		if err := visit.Doctor.Validate(); err != nil {
			return result, err
		}
	}
	// An earlier responder holds the ports, and would make the node look as if it were in use.
	dismissEarlier()
	l := launch{Visit: visit}
	if l.Input, err = input(visit); err != nil {
		return result, err
	}
	if l.Host, err = describe(l.Input); err != nil {
		return result, err
	}
	text, err := json.Marshal(l)
	if err != nil {
		return result, err
	}
	if err := program.Detach(ResponderFlag, string(text), &result); err != nil {
		return result, fmt.Errorf("the responder did not start: %w", err)
	}
	return result, nil
}

// dismissEarlier stops the responders that an interrupted run has left.
func dismissEarlier() {
	sockets, _ := os.ReadFile("/proc/net/unix")
	for _, name := range regexp.MustCompile(`(?m)`+socketPrefix+`\w+$`).FindAllString(string(sockets), -1) {
		_, _ = call(name, Visit{Step: "quit"}) // It may just have ended, or be no responder.
	}
}

// call returns when the responder has closed the connection, which after its last answer it does by ending.
func call(socket string, visit Visit) (result Result, err error) {
	conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: socket})
	if err != nil || !isRoot(conn) {
		return result, errGone
	}
	defer func() { _ = conn.Close() }()
	// While it collects, the responder's own deadline is the bound.
	if visit.Step != "collect" && visit.Step != "gather" {
		_ = conn.SetDeadline(time.Now().Add(patience))
	}
	if err = json.NewEncoder(conn).Encode(visit); err == nil {
		err = json.NewDecoder(conn).Decode(&result)
	}
	if err != nil {
		return result, fmt.Errorf("%w (%w)", errGone, err)
	}
	_, _ = io.Copy(io.Discard, conn)
	return result, nil
}

// isRoot checks the other side, since any local user can connect to an abstract socket, or make one.
func isRoot(conn *net.UnixConn) bool {
	return control(conn, func(fd int) error {
		other, err := unix.GetsockoptUcred(fd, unix.SOL_SOCKET, unix.SO_PEERCRED)
		if err == nil && other.Uid != 0 {
			return unix.EPERM
		}
		return err
	}) == nil
}

// control calls use with the socket's file descriptor.
func control(conn syscall.Conn, use func(fd int) error) error {
	raw, err := conn.SyscallConn()
	if err != nil {
		return err
	}
	var useErr error
	err = raw.Control(func(fd uintptr) { useErr = use(int(fd)) })
	return errors.Join(err, useErr)
}
