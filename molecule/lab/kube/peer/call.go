package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/net/dns/dnsmessage"
)

type outcome struct{ Answer, Error string }

func callOnce(target string, limit time.Duration) outcome {
	answer, err := call(target, limit, time.Second)
	if err != nil {
		return outcome{Error: err.Error()}
	}
	return outcome{Answer: answer}
}

// call returns the first line that the target says. A datagram is sent again after each pause, until the limit.
func call(target string, limit, pause time.Duration) (string, error) {
	to, err := url.Parse(target)
	if err != nil {
		return "", err
	}
	deadline := time.Now().Add(limit)
	conn, err := net.DialTimeout(map[string]string{"tcp": "tcp", "udp": "udp", "dns": "udp"}[to.Scheme], to.Host, limit)
	if err != nil {
		return "", err
	}
	defer func() { _ = conn.Close() }()
	switch to.Scheme {
	case "tcp":
		_ = conn.SetDeadline(deadline)
		line, err := bufio.NewReader(conn).ReadString('\n')
		return strings.TrimSpace(line), err
	case "udp":
		reply, err := exchange(conn, []byte("?\n"), deadline, pause)
		return strings.TrimSpace(string(reply)), err
	}
	name, err := dnsmessage.NewName(strings.TrimPrefix(to.Path, "/") + ".")
	if err != nil {
		return "", err
	}
	m := dnsmessage.Message{Questions: []dnsmessage.Question{{Name: name, Type: dnsmessage.TypeA, Class: dnsmessage.ClassINET}}}
	m.RecursionDesired = true
	question, _ := m.Pack()
	reply, err := exchange(conn, question, deadline, pause)
	if err != nil {
		return "", err
	}
	if err := m.Unpack(reply); err != nil {
		return "", err
	}
	for _, record := range m.Answers {
		if a, ok := record.Body.(*dnsmessage.AResource); ok {
			return net.IP(a.A[:]).String(), nil
		}
	}
	return "", fmt.Errorf("no address: %v", m.RCode)
}

func exchange(conn net.Conn, request []byte, deadline time.Time, pause time.Duration) ([]byte, error) {
	reply := make([]byte, 4096)
	for {
		if _, err := conn.Write(request); err != nil {
			return nil, err
		}
		_ = conn.SetReadDeadline(time.Now().Add(min(pause, time.Until(deadline))))
		n, err := conn.Read(reply)
		if !errors.Is(err, os.ErrDeadlineExceeded) || !time.Now().Before(deadline) {
			return reply[:n], err
		}
	}
}

type tally struct {
	Target        string
	Calls, Failed int
	Slowest       time.Duration
	FirstError    string
}

func (t *tally) add(took time.Duration, err error) {
	t.Calls++
	if err == nil {
		t.Slowest = max(t.Slowest, took)
	} else if t.Failed++; t.FirstError == "" {
		t.FirstError = time.Now().Format(time.TimeOnly) + " " + err.Error()
	}
}

// steadily gives a TCP call the limit. A datagram gets glibc's patience with a resolver: two tries of five seconds.
func steadily(input io.Reader, tcpLimit, period time.Duration) func(target string) any {
	ended := make(chan struct{})
	go func() {
		_, _ = io.Copy(io.Discard, input)
		close(ended)
	}()
	return func(target string) any {
		limit := 10 * time.Second
		if strings.HasPrefix(target, "tcp:") {
			limit = tcpLimit
		}
		once := func() error { _, err := call(target, limit, 5*time.Second); return err }
		if address, ok := strings.CutPrefix(target, "open://"); ok {
			once = lasting(address)
		}
		var calls sync.WaitGroup
		var counting sync.Mutex
		count := tally{Target: target}
		for tick := time.Tick(period); ; {
			calls.Go(func() {
				start := time.Now()
				err := once()
				counting.Lock()
				defer counting.Unlock()
				count.add(time.Since(start), err)
			})
			select {
			case <-tick:
			case <-ended:
				calls.Wait()
				return count
			}
		}
	}
}

// lasting returns a function that has a line echoed over one connection.
func lasting(address string) func() error {
	conn, err := net.DialTimeout("tcp", address, 30*time.Second)
	lines := bufio.NewReader(conn)
	var turn sync.Mutex
	if err == nil {
		_ = conn.SetDeadline(time.Now().Add(30 * time.Second))
		_, err = lines.ReadString('\n')
	}
	return func() error {
		turn.Lock()
		defer turn.Unlock()
		if err == nil {
			_ = conn.SetDeadline(time.Now().Add(30 * time.Second))
			if _, err = conn.Write([]byte("?\n")); err == nil {
				_, err = lines.ReadString('\n')
			}
		}
		return err
	}
}
