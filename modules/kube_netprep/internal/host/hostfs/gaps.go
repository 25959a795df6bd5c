package hostfs

import (
	"errors"
	"io/fs"
	"maps"
	"strings"
	"sync"
)

// gaps holds what could not be read in full, by path. It is kept here and not returned by each read, so that no
// observer can forget it and take a file that it could not read for an empty one.
var gaps = struct {
	sync.Mutex
	reasons map[string]string
}{reasons: map[string]string{}}

func noteGap(name, reason string) {
	// A user who is not root is denied much of /proc on any healthy host.
	if strings.HasPrefix(name, "/proc/") {
		return
	}
	gaps.Lock()
	defer gaps.Unlock()
	gaps.reasons[name] = reason
}

func noteDenial(name string, err error) {
	if errors.Is(err, fs.ErrPermission) {
		noteGap(name, "this user may not read it")
	}
}

// TakeGaps returns the files and directories that could not be read in full since the last call, with the reasons.
func TakeGaps() map[string]string {
	gaps.Lock()
	defer gaps.Unlock()
	taken := maps.Clone(gaps.reasons)
	clear(gaps.reasons)
	return taken
}
