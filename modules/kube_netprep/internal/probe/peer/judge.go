package peer

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"

	"kube_netprep/modules/kube_netprep/internal/verdict"
)

// largestCase bounds the memory of the host that judges.
const largestCase = 64 << 20

// judge gives the verdict on all hosts. It runs on one of them, since the controller may not be able to run this program.
func judge(packed []byte) (Result, error) {
	var draft verdict.Draft
	text, err := gzip.NewReader(bytes.NewReader(packed))
	if err == nil {
		err = json.NewDecoder(io.LimitReader(text, largestCase)).Decode(&draft)
	}
	if err != nil {
		return Result{}, fmt.Errorf("the hosts' reports cannot be read, or hold more than %d MiB: %w", largestCase>>20, err)
	}
	return Result{Verdict: new(verdict.Of(draft))}, nil
}
