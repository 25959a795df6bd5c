package running

import (
	"encoding/binary"
	"net/netip"
	"slices"
	"strconv"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"kube_netprep/modules/kube_netprep/internal/live"
)

func readTables(v *live.View) (tables []live.Table) {
	number := func(name string) int {
		value, _ := strconv.Atoi(files.Word("/proc/sys/net/netfilter/" + name))
		return value
	}
	tables = append(tables, live.Table{
		Check: "tables/conntrack", Name: "the conntrack table", Sysctl: "net.netfilter.nf_conntrack_max",
		Used: number("nf_conntrack_count"), Limit: number("nf_conntrack_max"),
	})
	tables = append(tables, neighbourTable(unix.AF_INET, "the ARP table", "net.ipv4.neigh.default.gc_thresh3"))
	if slices.ContainsFunc(v.Subnets, func(subnet netip.Prefix) bool { return subnet.Addr().Is6() }) {
		tables = append(tables, neighbourTable(unix.AF_INET6, "the IPv6 neighbour table", "net.ipv6.neigh.default.gc_thresh3"))
	}
	return tables
}

// The attributes of linux/neighbour.h, and the places of two fields in them. The netlink library does not read the tables.
const (
	tableLimit, tableConfig, tableStats = 4, 5, 7
	entriesAt, timesFullAt              = 4, 80
)

// neighbourTable is shared by the node and all its pods. Its count includes permanent entries, which the limit does not.
// So it is taken to be full only if the kernel has refused an entry, and is left below the warning otherwise.
func neighbourTable(family uint8, name, sysctl string) live.Table {
	table := live.Table{Check: "tables/neighbours", Name: name, Sysctl: sysctl}
	request := nl.NewNetlinkRequest(unix.RTM_GETNEIGHTBL, unix.NLM_F_DUMP)
	request.AddRawData([]byte{family, 0, 0, 0})
	messages, _ := request.Execute(unix.NETLINK_ROUTE, unix.RTM_NEWNEIGHTBL)
	if len(messages) == 0 || len(messages[0]) < 4 {
		return table
	}
	attributes, _ := nl.ParseRouteAttrAsMap(messages[0][4:])
	limit, config, stats := attributes[tableLimit].Value, attributes[tableConfig].Value, attributes[tableStats].Value
	if len(limit) < 4 || len(config) < entriesAt+4 || len(stats) < timesFullAt+8 {
		return table
	}
	table.Limit = int(binary.NativeEndian.Uint32(limit))
	if binary.NativeEndian.Uint64(stats[timesFullAt:]) > 0 {
		table.Used = int(binary.NativeEndian.Uint32(config[entriesAt:]))
	}
	return table
}
