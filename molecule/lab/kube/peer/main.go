// Command peer is the far and the near end of a test cluster's traffic.
//
//	peer serve PORT                     answer TCP and UDP with $NODE, then echo
//	peer resolve ADDRESS                be a resolver that knows one name
//	peer call LIMIT TARGET...           call each target once, and print the answers as JSON
//	peer steady LIMIT PERIOD TARGET...  keep calling each target until the input closes, and print the tallies
//
// A target is tcp://ADDRESS:PORT, udp://ADDRESS:PORT or dns://ADDRESS:PORT/NAME. For steady, open://ADDRESS:PORT
// is one TCP connection that must last.
package main

import (
	"encoding/json"
	"errors"
	"log"
	"os"
	"sync"
	"time"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		log.Fatal(err)
	}
}

func run(args []string) error {
	switch {
	case len(args) == 2 && args[0] == "serve":
		return serve(":"+args[1], os.Getenv("NODE"))
	case len(args) == 2 && args[0] == "resolve":
		return resolve(args[1])
	case len(args) > 2 && args[0] == "call":
		limit, err := time.ParseDuration(args[1])
		if err != nil {
			return err
		}
		return report(args[2:], func(target string) any { return callOnce(target, limit) })
	case len(args) > 3 && args[0] == "steady":
		limit, badLimit := time.ParseDuration(args[1])
		period, badPeriod := time.ParseDuration(args[2])
		if err := errors.Join(badLimit, badPeriod); err != nil {
			return err
		}
		return report(args[3:], steadily(os.Stdin, limit, period))
	}
	return errors.New("usage: peer serve|resolve|call|steady")
}

// report works on all targets at once.
func report(targets []string, work func(target string) any) error {
	outcomes := make([]any, len(targets))
	var all sync.WaitGroup
	for i, target := range targets {
		all.Go(func() { outcomes[i] = work(target) })
	}
	all.Wait()
	return json.NewEncoder(os.Stdout).Encode(outcomes)
}
