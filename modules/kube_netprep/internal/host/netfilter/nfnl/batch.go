package nfnl

import (
	"errors"

	"golang.org/x/sys/unix"
)

// NFTables returns a message for nf_tables.
func NFTables(command, family uint8, attributes Attributes) Message {
	return Message{Subsystem: unix.NFNL_SUBSYS_NFTABLES, Command: command, Family: family, Attributes: attributes}
}

// Generation returns the number that each change of the nf_tables ruleset raises.
func (c *Conn) Generation() (uint32, error) {
	answer, err := c.Ask(NFTables(unix.NFT_MSG_GETGEN, unix.AF_UNSPEC, nil))
	return answer.Get(unix.NFTA_GEN_ID).Number(), err
}

// Refusal is the error of a transaction that the kernel undid because of some of its messages.
type Refusal struct {
	// Reasons are by the index of the message. There may have been more than the socket could hold.
	Reasons map[int]error
	first   error
}

func (r *Refusal) Error() string { return r.first.Error() }
func (r *Refusal) Unwrap() error { return r.first }

// Commit changes nf_tables. With a generation other than 0, it fails with ERESTART if the ruleset has changed since.
//
// Each transaction makes the kernel walk every chain, so the messages go in one. Only where the socket's buffer cannot
// grow, as in a user namespace, do they go in several, and those before a failure then stay.
func (c *Conn) Commit(generation uint32, messages ...Message) error {
	const framing = 256
	size := framing
	for _, m := range messages {
		size += headerSize + len(m.Attributes)
	}
	room, err := c.makeRoom(size)
	if err != nil {
		return err
	}
	buffer := make([]byte, 0, min(size, room))
	first := c.sequence + 2
	c.sequence += uint32(len(messages)) + 1
	for next := 0; next < len(messages); generation = 0 {
		begin := Message{Command: unix.NFNL_MSG_BATCH_BEGIN, Resource: unix.NFNL_SUBSYS_NFTABLES}
		begin.Attributes = Attributes{}.WithNumber(unix.NFNL_BATCH_GENID, generation)
		buffer = begin.appendTo(buffer[:0], first-1)
		for full := false; next < len(messages) && !full; {
			buffer = messages[next].appendTo(buffer, first+uint32(next))
			next++
			full = next < len(messages) && len(buffer)+len(messages[next].Attributes)+framing > room
		}
		buffer = Message{Command: unix.NFNL_MSG_BATCH_END, Resource: unix.NFNL_SUBSYS_NFTABLES}.appendTo(buffer, first-1)
		if err := c.send(buffer); err != nil {
			return err
		}
		if err := c.outcome(first); err != nil {
			return err
		}
	}
	return nil
}

// makeRoom returns how many bytes can be sent at once.
func (c *Conn) makeRoom(size int) (int, error) {
	if unix.SetsockoptInt(c.fd, unix.SOL_SOCKET, unix.SO_SNDBUFFORCE, size) != nil {
		if err := unix.SetsockoptInt(c.fd, unix.SOL_SOCKET, unix.SO_SNDBUF, size); err != nil {
			return 0, err
		}
	}
	return unix.GetsockoptInt(c.fd, unix.SOL_SOCKET, unix.SO_SNDBUF)
}

// outcome reads what a transaction was answered. The kernel has finished with it by the time it is sent, and since no
// message asks for an acknowledgement, silence is success.
func (c *Conn) outcome(first uint32) error {
	refusal := &Refusal{Reasons: map[int]error{}}
	var whole error
	for {
		answers, err := c.receive(unix.MSG_DONTWAIT)
		switch {
		case errors.Is(err, unix.EAGAIN) && refusal.first != nil:
			return refusal
		case errors.Is(err, unix.EAGAIN):
			return whole
		case errors.Is(err, unix.ENOBUFS):
			whole = err
		case err != nil:
			return err
		}
		for _, answer := range answers {
			reason := errorIn(answer)
			if answer.Header.Type != unix.NLMSG_ERROR || reason == nil {
				continue
			}
			if answer.Header.Seq < first {
				whole = reason
				continue
			}
			refusal.Reasons[int(answer.Header.Seq-first)] = reason
			if refusal.first == nil {
				refusal.first = reason
			}
		}
	}
}
