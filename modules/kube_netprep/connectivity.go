package main

import (
	"fmt"
	"os"

	"kube_netprep/modules/kube_netprep/internal/ansible"
	"kube_netprep/modules/kube_netprep/internal/probe/peer"
	"kube_netprep/modules/kube_netprep/internal/run"
)

// visit answers one of the connectivity test's visits. The other arguments are the host's options.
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
	return peer.Respond(asked, func(crossSubnet bool) (peer.Input, error) {
		opts, _, err := run.Parse(request.Args)
		if err != nil {
			return peer.Input{}, err
		}
		// The network can be tested only on the host as it runs.
		opts.Live = true
		needs, facts := run.Inspect(opts)
		return peer.InputOf(needs, facts, crossSubnet), nil
	})
}

// serveConnectivity is the responder that the first visit starts.
func serveConnectivity() {
	if err := peer.Serve(); err != nil {
		fmt.Fprintln(os.Stderr, "kube_netprep:", err)
		os.Exit(1)
	}
}
