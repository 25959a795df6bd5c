package main

import (
	"fmt"
	"os"

	"kube_netprep/modules/kube_netprep/internal/ansible"
	"kube_netprep/modules/kube_netprep/internal/probe/peer"
	"kube_netprep/modules/kube_netprep/internal/run"
)

// visit answers a visit of the connectivity test or the doctor. The other arguments are the host's options.
func visit(request ansible.Request) (r peer.Result) {
	defer func() {
		if cause := recover(); cause != nil {
			r = peer.Result{Failed: true, Msg: bug(cause)}
		}
	}()
	if request.CheckMode {
		return peer.Result{Failed: true, Msg: "the connectivity test sends packets, so it has no check mode"}
	}
	asked := request.Args[peer.Key]
	delete(request.Args, peer.Key)
	return peer.Respond(asked, func(visit peer.Visit) (peer.Input, error) {
		opts, _, err := run.Parse(request.Args)
		if err != nil {
			return peer.Input{}, err
		}
		if visit.Doctor != nil {
			// The doctor judges what runs, and takes nothing else from the options.
			return peer.Input{Waived: opts.IgnoreFindings}, nil
		}
		// The network can be tested only on the host as it runs.
		opts.Live = true
		needs, facts := run.Inspect(opts)
		return peer.InputOf(needs, facts, visit.CrossSubnet), nil
	})
}

// serveConnectivity is the responder that the first visit starts.
func serveConnectivity() {
	if err := peer.Serve(); err != nil {
		fmt.Fprintln(os.Stderr, "kube_netprep:", err)
		os.Exit(1)
	}
}
