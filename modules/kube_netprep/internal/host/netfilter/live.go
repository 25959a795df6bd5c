package netfilter

import (
	"bufio"
	"bytes"
	"errors"
	"io/fs"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// A question to a subsystem that is not live makes the kernel load its module, so these look without asking.

// nfnetlinkIsLive looks for the kernel's end of the netfilter socket.
func nfnetlinkIsLive(root fs.FS) bool {
	sockets, _ := fs.ReadFile(root, "proc/net/netlink")
	protocol := strconv.Itoa(unix.NETLINK_NETFILTER)
	for line := range strings.Lines(string(sockets)) {
		if fields := strings.Fields(line); len(fields) > 1 && fields[1] == protocol {
			return true
		}
	}
	return false
}

// mayAsk reports whether a module is loaded or built in, or the kernel could not load it anyway. The module has to
// export the symbol.
func mayAsk(root fs.FS, module, symbol string) bool {
	loaded, err := fs.ReadFile(root, "proc/modules")
	if errors.Is(err, fs.ErrNotExist) || strings.Contains("\n"+string(loaded), "\n"+module+" ") {
		return true
	}
	release, _ := fs.ReadFile(root, "proc/sys/kernel/osrelease")
	for _, tree := range []string{"lib/modules/", "usr/lib/modules/"} {
		if builtIn, err := fs.ReadFile(root, tree+strings.TrimSpace(string(release))+"/modules.builtin"); err == nil {
			return bytes.Contains(builtIn, []byte("/"+module+".ko"))
		}
	}
	return hasSymbol(root, symbol)
}

// hasSymbol is slow, and the last resort on a host without a module tree.
func hasSymbol(root fs.FS, symbol string) bool {
	symbols, err := root.Open("proc/kallsyms")
	if err != nil {
		return false
	}
	defer func() { _ = symbols.Close() }()
	ending := []byte(" " + symbol)
	for lines := bufio.NewScanner(symbols); lines.Scan(); {
		if bytes.HasSuffix(lines.Bytes(), ending) {
			return true
		}
	}
	return false
}

// hasServices reports whether IPVS is live and its table is not empty. Unlike netlink, it needs no privilege, which
// root lacks for IPVS in an unprivileged container.
func hasServices(root fs.FS) bool {
	table, err := root.Open("proc/net/ip_vs")
	if err != nil {
		return false
	}
	defer func() { _ = table.Close() }()
	const headings = 3
	lines := bufio.NewScanner(table)
	for range headings {
		lines.Scan()
	}
	return lines.Scan()
}
