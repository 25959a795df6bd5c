package peer

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"

	"kube_netprep/modules/kube_netprep/internal/live"
	"kube_netprep/modules/kube_netprep/internal/verdict"
)

// largestCase bounds the memory of the host that judges.
const largestCase = 64 << 20

// judge gives the verdict on all hosts. It runs on one of them, since the controller may not be able to run this program.
func judge(visit Visit) (Result, error) {
	var all live.Case
	text, err := gzip.NewReader(bytes.NewReader(visit.Case))
	if err == nil {
		err = json.NewDecoder(io.LimitReader(text, largestCase)).Decode(&all)
	}
	if err != nil {
		return Result{}, fmt.Errorf("the hosts' reports cannot be read, or hold more than %d MiB: %w", largestCase>>20, err)
	}
	if visit.Doctor != nil {
		return Result{Verdict: live.Diagnose(all)}, nil
	}
	return Result{Verdict: verdict.Of(all.Draft)}, nil
}
