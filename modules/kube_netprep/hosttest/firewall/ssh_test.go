package firewall_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"kube_netprep/molecule/lab"
)

// sshDuring keeps a real SSH session from the peer busy while a test runs, and logs in again and again beside it.
func (s *site) sshDuring(port int, test func()) {
	key := s.peer.Sh("ssh-keygen -q -t ed25519 -N '' -f /run/key; cat /run/key.pub")
	s.Sh(fmt.Sprintf("echo %s >/etc/ssh/peer; /usr/sbin/sshd -f /dev/null -o AuthorizedKeysFile=/etc/ssh/peer -p %d </dev/null\n", lab.Quote(key), port) +
		lab.Until(fmt.Sprintf("ss -Hltn sport %d | grep -q .", port)))
	s.peer.WriteFile("/tmp/users", fmt.Sprintf(`#!/bin/sh
login() { ssh -p %d -i /run/key -o StrictHostKeyChecking=no -o LogLevel=ERROR -o ConnectTimeout=60 root@%s "$@" || echo failed; }
{ until [ -e /run/done ]; do echo line; sleep 0.2; done; echo last; } | login cat >/run/session 2>&1 &
{ until [ -e /run/done ]; do login echo line; sleep 1; done; login echo last; } >/run/logins 2>&1 &
`, port, s.IPv4()))
	both := func(word string) string {
		return lab.Until(fmt.Sprintf("grep -qE '%[1]s|failed' /run/session && grep -qE '%[1]s|failed' /run/logins", word))
	}
	s.peer.Sh("/tmp/users </dev/null >/dev/null 2>&1\n" + both("line"))
	test()
	s.peer.Sh("touch /run/done\n" + both("last"))
	for _, log := range []string{"/run/session", "/run/logins"} {
		assert.Equal(s.t, "line\nlast", s.peer.Sh("uniq "+log), log)
	}
}

func TestSSHOnAnotherPortIsNeverAffected(t *testing.T) {
	forBoth(t, func(t *testing.T, p product) {
		s := newSite(t)
		p.switchOn(s.Host)
		s.Sh(fmt.Sprintf(p.open, 2222))
		s.sshDuring(2222, func() {
			requireReady(t, s.MustApply(managed.With(lab.Args{"cluster_clients": "203.0.113.0/24"})))
			s.Sh(p.reload)
			s.MustApply(reset)
		})
	})
}

// The site's own zone holds the nodes and the pods, drops by default, and is the only one with SSH, on another port.
func TestSSHInAnotherZoneIsNeverAffected(t *testing.T) {
	t.Parallel()
	sshInAnotherZone(t, newSite(t))
}

func sshInAnotherZone(t *testing.T, s *site) {
	s.WriteFile("/etc/firewalld/zones/admin.xml",
		`<zone target="DROP"><source address="192.0.2.0/24"/><source address="10.0.0.0/8"/><port port="2222" protocol="tcp"/></zone>`)
	firewalld.switchOn(s.Host)
	s.sshDuring(2222, func() {
		requireReady(t, s.MustApply(managed.With(lab.Args{"ignore_findings": "ruleset_flushed"})))
		kubelet := []string{"tcp/10250"}
		s.listening([]string{"tcp/10250", "tcp/6443"}, func() {
			s.expect(s.peer, "", []string{s.IPv4()}, kubelet, kubelet)
			s.expect(s.outsider, "", []string{s.IPv4()}, kubelet, nil)
			s.expectPods(true)
		})
		_, err := s.outsider.Try("socat -u /dev/null TCP:" + s.IPv4() + ":2222,connect-timeout=1")
		assert.Error(t, err, "SSH is still for the site's own zone alone")
		s.MustApply(reset)
	})
}
