package peer

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/probe/peer/wire"
	"kube_netprep/modules/kube_netprep/internal/probe/peer/witness"
)

// responder answers the peers, and probes them when it is told to.
type responder struct {
	Input
	secret  wire.Secret
	number  uint16
	timeout time.Duration
	// Datagrams come from plainPort at first. A probe that has failed once comes from witnessPort.
	plainPort, witnessPort uint16

	// doctor is nil in the connectivity test.
	doctor  *examiner
	stacks  []*stack
	witness *witness.Witness
	waiting questions
	callers callers
	stalls  stalls
	// Each of these holds a token for a TCP connection that is being served or made.
	serving, dialing chan struct{}

	ordered  time.Time
	expected int
	probing  sync.WaitGroup
	outcomes []Outcome
	// report is set once the responder has stopped answering.
	report *Report
}

// Serve is the responder's process. It returns after the last visit, and exits by itself at its deadline.
// All that it makes belongs to the process, so the kernel removes it however the process ends.
func Serve() error {
	// It mostly waits, and should take little from a node that is at work.
	runtime.GOMAXPROCS(1)
	// No other goroutine then runs on the main thread, which must not enter a namespace.
	runtime.LockOSThread()
	debug.SetGCPercent(100)
	debug.SetMemoryLimit(16 << 20)
	var l launch
	if err := json.NewDecoder(os.Stdin).Decode(&l); err != nil {
		return fmt.Errorf("%s is for the connectivity playbook alone: %w", ResponderFlag, err)
	}
	time.AfterFunc(seconds(l.Visit.Lifetime), func() { os.Exit(0) })

	// Programs that list the holder of a port would otherwise call this process exe.
	_ = os.WriteFile("/proc/self/comm", []byte("kube_netprep"), 0)

	var err error
	var doctor *examiner
	if l.Visit.Doctor != nil {
		doctor, err = newExaminer(&l)
	}
	r := newResponder(l, doctor)
	l.Host.Process = ownProcess()
	var listener *net.UnixListener
	if err == nil {
		listener, err = net.ListenUnix("unix", &net.UnixAddr{Name: socketPrefix + l.Visit.Run})
	}
	if err == nil {
		err = r.open(&l.Host)
	}
	if err != nil {
		return json.NewEncoder(os.Stdout).Encode(Result{Failed: true, Msg: "the responder did not start: " + err.Error()})
	}
	if err := json.NewEncoder(os.Stdout).Encode(Result{Host: &l.Host}); err != nil {
		return err
	}
	go r.stalls.watch()
	return r.takeVisits(listener)
}

func newResponder(l launch, doctor *examiner) *responder {
	// The ports lie above the kernel's usual ephemeral range, where other programs seldom are.
	port := 61000 + portsOfARun*uint16(l.Visit.Secret.Number("port", 500))
	r := &responder{
		Input: l.Input, secret: l.Visit.Secret, number: l.Visit.Number, timeout: seconds(l.Visit.Timeout),
		plainPort: port, witnessPort: port + 1, doctor: doctor,
		serving: make(chan struct{}, maxServed), dialing: make(chan struct{}, maxDialed),
	}
	if doctor != nil {
		doctor.responder = r
	}
	return r
}

// ownProcess is the first and 22nd field of the stat file. A start time that cannot be read matches no process.
func ownProcess() [2]uint64 {
	stat, _ := os.ReadFile("/proc/self/stat")
	var started uint64
	if fields := strings.Fields(string(stat)); len(fields) > 21 {
		started, _ = strconv.ParseUint(fields[21], 10, 64)
	}
	return [2]uint64{uint64(os.Getpid()), started}
}

func seconds(count float64) time.Duration { return time.Duration(count * float64(time.Second)) }

// open starts to answer at each node address, and adds to the host's description what it offers there.
func (r *responder) open(host *Host) error {
	config := witness.Config{Port: r.witnessPort, InTransit: r.hearPods}
	for i := range host.Stacks {
		s := &stack{responder: r, Stack: &host.Stacks[i]}
		r.stacks = append(r.stacks, s)
		if err := s.open(); err != nil {
			return err
		}
		host.Gaps = append(host.Gaps, s.gaps...)
		config.Addresses = lists.Union(config.Addresses, s.Address, s.TunnelAddress)
		host.KubeletDown = host.KubeletDown || s.kubeletDown
		for _, service := range s.Services {
			if service.Port == 0 && !slices.Contains(config.Protocols, service.Protocol) {
				config.Protocols = append(config.Protocols, service.Protocol)
			}
		}
	}
	if r.doctor != nil {
		config.PodPorts, host.Live = podPorts, r.doctor.open()
	}
	r.witness = witness.Start(config)
	for _, s := range r.stacks {
		if _, routed := s.podSubnet(); routed {
			if s.SeesPods = r.witness.SeesInterfaces(); !s.SeesPods {
				host.Gaps = append(host.Gaps, s.gap(podsCheck, podsTest, "the host allows no packet socket", "Load the module af_packet."))
			}
		}
	}
	return nil
}

func (r *responder) stackFor(peer netip.Addr) *stack {
	for _, s := range r.stacks {
		if s.Address.Is4() == peer.Is4() {
			return s
		}
	}
	return nil
}

func (r *responder) takeVisits(listener *net.UnixListener) error {
	for {
		conn, err := listener.AcceptUnix()
		if err != nil {
			return err
		}
		var visit Visit
		_ = conn.SetReadDeadline(time.Now().Add(patience))
		if isRoot(conn) && json.NewDecoder(io.LimitReader(conn, 4<<20)).Decode(&visit) == nil {
			result, isLast := r.take(visit)
			if err := json.NewEncoder(conn).Encode(result); isLast {
				return err
			}
		}
		_ = conn.Close()
	}
}

func (r *responder) take(visit Visit) (result Result, isLast bool) {
	switch visit.Step {
	case "probe":
		r.begin(visit.Order)
		return Result{}, false
	case "collect":
		return Result{Report: r.collect(visit.Settle)}, true
	case "gather":
		// The host that is to judge takes its second and third visit in one, and lends its program to the verdict.
		r.begin(visit.Order)
		return Result{Report: r.collect(visit.Settle)}, false
	case "quit":
		if r.report == nil {
			r.close()
		}
		return Result{}, true
	}
	return Result{Failed: true, Msg: fmt.Sprintf("%q is no visit", visit.Step)}, false
}

// begin does nothing a second time, since Ansible repeats a command when the connection broke.
func (r *responder) begin(order Order) {
	if r.ordered.IsZero() {
		r.ordered, r.expected = time.Now(), order.Callers
		r.probing.Go(func() { r.probeAll(order) })
	}
}

func (r *responder) collect(settle float64) *Report {
	if r.report == nil {
		settled := time.Now().Add(seconds(settle))
		r.probing.Wait()
		r.callers.await(r.expected, settled, r.longestSilence())
		stopped := time.Since(r.ordered).Seconds()
		_, stalled := r.stalls.read()
		r.report = &Report{Outcomes: r.outcomes, Stopped: stopped, Stalled: stalled.Seconds(), Heard: r.callers.heard()}
		if r.doctor != nil {
			r.report.Live = r.doctor.conclude()
		}
		r.report.Testimony = r.close()
	}
	return r.report
}

// longestSilence is how long a caller can go unheard while it still probes: a flow, the MTU and a tunnel time out in turn.
func (r *responder) longestSilence() time.Duration { return 3 * r.timeout }

// close frees the ports at once. The end of the process would leave that to the kernel, a moment later.
func (r *responder) close() witness.Testimony {
	for _, s := range r.stacks {
		s.close()
	}
	if r.doctor != nil {
		r.doctor.close()
	}
	return r.witness.Close(r.PluginRules)
}
