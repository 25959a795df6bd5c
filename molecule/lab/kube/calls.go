package kube

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"net"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/stretchr/testify/require"

	"kube_netprep/molecule/lab"
)

const peer = "/opt/lab/peer"

// The limits of a call. One that must succeed gets ample time, and one that must fail is not waited for so long.
const (
	Patiently = 30 * time.Second
	Briefly   = 3 * time.Second
)

// Place is a network namespace from which to call: a pod's, or a host's own.
type Place struct {
	Name string
	Host *lab.Host
	// Namespace is its path on the host.
	Namespace string
	Addresses []string
	// Patience and Period replace Steady's limit of a TCP call, and its time between calls.
	Patience, Period time.Duration
}

// On is a host's own network.
func On(h *lab.Host) Place {
	return Place{Name: h.Name, Host: h, Namespace: "/proc/1/ns/net", Addresses: []string{h.IPv4(), h.IPv6()}}
}

// Pod is the web pod on a node.
func (c *Cluster) Pod(h *lab.Host) Place {
	c.t.Helper()
	pod, found := FindPod(h, "web-")
	require.True(c.t, found, "%s has no web pod", h.Name)
	return pod
}

// FindPod returns the node's newest pod whose name begins with the prefix. It needs no API server.
func FindPod(h *lab.Host, prefix string) (Place, bool) {
	out, _ := h.Try("cd /var/lib/cni/results; for file in $(ls -t); do cat $file || true; echo; done")
	for line := range strings.Lines(out) {
		var cached struct {
			IfName  string
			CNIArgs [][2]string
			Result  struct {
				Interfaces []struct{ Sandbox string }
				IPs        []struct{ Address string }
			}
		}
		if json.Unmarshal([]byte(line), &cached) != nil || cached.IfName != "eth0" {
			continue
		}
		for _, arg := range cached.CNIArgs {
			if arg[0] == "K8S_POD_NAME" && strings.HasPrefix(arg[1], prefix) {
				pod := Place{Name: arg[1], Host: h}
				for _, link := range cached.Result.Interfaces {
					pod.Namespace += link.Sandbox
				}
				for _, ip := range cached.Result.IPs {
					pod.Addresses = append(pod.Addresses, strings.Split(ip.Address, "/")[0])
				}
				return pod, true
			}
		}
	}
	return Place{}, false
}

// Command prepares a program of the host's to run in the place's network.
func (p Place) Command(argv ...string) *exec.Cmd {
	return p.Host.Command(append([]string{"nsenter", "--net=" + p.Namespace}, argv...)...)
}

// Try runs a script with the host's programs in the place's network.
func (p Place) Try(script string) (string, error) {
	return p.Host.Try(lab.Quote("nsenter", "--net="+p.Namespace, "sh", "-ec", script))
}

// TCP is a target that answers a connection with a line, as a web pod does with its node's name, and as sshd does.
func TCP(address, port string) string { return "tcp://" + net.JoinHostPort(address, port) }

// UDP is a target that answers a datagram.
func UDP(address, port string) string { return "udp://" + net.JoinHostPort(address, port) }

// Lookup is a question for the cluster's DNS.
func Lookup(name string) string { return "dns://" + DNS + ":53/" + name }

// Open is a target for Steady alone: one TCP connection to a web pod that must last.
func Open(address, port string) string { return "open://" + net.JoinHostPort(address, port) }

// Call calls all targets at once, and returns a line for each that failed.
func (p Place) Call(limit time.Duration, targets ...string) (failures []string) {
	var outcomes []struct{ Error string }
	out, err := p.Try(lab.Quote(append([]string{peer, "call", limit.String()}, targets...)...))
	if err == nil {
		err = json.Unmarshal([]byte(out), &outcomes)
	}
	if err != nil {
		return []string{fmt.Sprintf("%s could not call: %v", p.Name, err)}
	}
	for i, outcome := range outcomes {
		if outcome.Error != "" {
			failures = append(failures, fmt.Sprintf("%s to %s: %s", p.Name, targets[i], outcome.Error))
		}
	}
	return failures
}

// Connects reports whether a TCP connection to the port is accepted, whatever listens there.
func (p Place) Connects(address, port string, limit time.Duration) bool {
	_, err := p.Try(fmt.Sprintf("socat -u /dev/null TCP:%s,connect-timeout=%g", net.JoinHostPort(address, port), limit.Seconds()))
	return err == nil
}

// Failures tries once, and returns what fails. Each web pod calls every other, the Service and DNS, each node calls the
// Service, and the client calls each node's NodePort and sshd: over TCP and UDP, in each IP stack.
func (c *Cluster) Failures() []string { return c.failures(10 * time.Second) }

// Broken is Failures for a cluster that is expected to have some, which it does not wait so long for.
func (c *Cluster) Broken() []string { return c.failures(Briefly) }

func (c *Cluster) failures(limit time.Duration) (failures []string) {
	both := func(port string, addresses ...string) (targets []string) {
		for _, address := range addresses {
			if c.DualStack || !strings.Contains(address, ":") {
				targets = append(targets, TCP(address, port), UDP(address, port))
			}
		}
		return targets
	}
	service := both("80", WebIPv4, WebIPv6)
	fromPods := append(slices.Clone(service), Lookup("web.default.svc.cluster.local"), Lookup(UpstreamName))
	var pods []Place
	var fromClient []string
	nodes := c.Joined()
	for _, h := range nodes {
		pod, found := FindPod(h, "web-")
		if !found {
			return []string{h.Name + " has no web pod"}
		}
		pods, fromPods = append(pods, pod), append(fromPods, both("8080", pod.Addresses...)...)
		fromClient = append(append(fromClient, TCP(h.IPv4(), "22")), both(NodePort, h.IPv4(), h.IPv6())...)
	}

	var all sync.WaitGroup
	var adding sync.Mutex
	call := func(from Place, targets []string) {
		all.Go(func() {
			failed := from.Call(limit, targets...)
			adding.Lock()
			defer adding.Unlock()
			failures = append(failures, failed...)
		})
	}
	call(On(c.Client), fromClient)
	for i, h := range nodes {
		pods[i].Name = "the pod on " + h.Name
		call(pods[i], fromPods)
		call(On(h), service)
	}
	all.Wait()
	slices.Sort(failures)
	return failures
}

// Works waits until there are no Failures, and fails the test if some remain.
func (c *Cluster) Works() {
	c.t.Helper()
	for deadline := time.Now().Add(lab.Patience); len(c.Broken()) > 0; time.Sleep(time.Second) {
		if time.Now().After(deadline) {
			require.Empty(c.t, c.Failures(), "the cluster does not work")
			return
		}
	}
}

// Tally counts the calls to one target.
type Tally struct {
	From, Target  string
	Calls, Failed int
	Slowest       time.Duration
	FirstError    string
}

// Steady calls each target ten times a second, until stop is called. A TCP call has 30 seconds, and a datagram
// two tries of five seconds, as with glibc's resolver.
func (p Place) Steady(t require.TestingT, targets ...string) (stop func() []Tally) {
	var out, problems bytes.Buffer
	cmd := p.Command(append([]string{peer, "steady", cmp.Or(p.Patience, Patiently).String(), cmp.Or(p.Period, 100*time.Millisecond).String()}, targets...)...)
	cmd.Stdout, cmd.Stderr = &out, &problems
	input, err := cmd.StdinPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	return func() (tallies []Tally) {
		require.NoError(t, input.Close())
		require.NoError(t, cmd.Wait(), &problems)
		require.NoError(t, json.Unmarshal(out.Bytes(), &tallies))
		for i := range tallies {
			tallies[i].From = p.Name
		}
		return tallies
	}
}
