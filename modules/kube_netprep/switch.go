package main

import (
	"fmt"
	"os"

	"kube_netprep/modules/kube_netprep/internal/ansible"
	"kube_netprep/modules/kube_netprep/internal/host/modeswitch"
)

// visitForSwitch answers one of the visits of a switch of modes.
func visitForSwitch(request ansible.Request) (r modeswitch.Result) {
	defer func() {
		if cause := recover(); cause != nil {
			r = modeswitch.Result{Failed: true, Msg: bug(cause)}
		}
	}()
	return modeswitch.Respond(request.Args[modeswitch.Key], request.CheckMode)
}

// holdForSwitch is the process that such a visit starts.
func holdForSwitch() {
	if err := modeswitch.Hold(); err != nil {
		fmt.Fprintln(os.Stderr, "kube_netprep:", err)
		os.Exit(1)
	}
}
