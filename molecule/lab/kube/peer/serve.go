package main

import (
	"fmt"
	"io"
	"net"

	"golang.org/x/net/dns/dnsmessage"
)

func serve(address, name string) error {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	ended := make(chan error)
	go func() { ended <- answer(address, func([]byte) []byte { return []byte(name + "\n") }) }()
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				ended <- err
				return
			}
			go func() {
				_, _ = fmt.Fprintln(conn, name)
				_, _ = io.Copy(conn, conn)
				_ = conn.Close()
			}()
		}
	}()
	return <-ended
}

func answer(address string, reply func(request []byte) []byte) error {
	socket, err := net.ListenPacket("udp", address)
	if err != nil {
		return err
	}
	request := make([]byte, 1<<16)
	for {
		n, from, err := socket.ReadFrom(request)
		if err != nil {
			return err
		}
		_, _ = socket.WriteTo(reply(request[:n]), from) // The caller notices a lost reply.
	}
}

// resolve knows upstream.test, and says of every other name but the root that it does not exist.
func resolve(address string) error {
	return answer(address, func(request []byte) []byte {
		var m dnsmessage.Message
		if m.Unpack(request) != nil || len(m.Questions) != 1 {
			return nil
		}
		m.Response, m.RecursionAvailable, m.Additionals = true, true, nil
		switch q := m.Questions[0]; {
		case q.Name.String() == "upstream.test." && q.Type == dnsmessage.TypeA:
			header := dnsmessage.ResourceHeader{Name: q.Name, Class: q.Class}
			m.Answers = []dnsmessage.Resource{{Header: header, Body: &dnsmessage.AResource{A: [4]byte{198, 51, 100, 1}}}}
		case q.Name.String() != "upstream.test." && q.Name.String() != ".":
			m.RCode = dnsmessage.RCodeNameError
		}
		reply, _ := m.Pack()
		return reply
	})
}
