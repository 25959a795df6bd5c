package node

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// PortRange is the ports from First to Last, both included.
type PortRange struct{ First, Last int }

// Ports is a set of ports as the kernel prints one: sorted, merged ranges.
type Ports []PortRange

// ParsePorts reads a list such as "8080,30000-32767". The empty string is the empty set.
func ParsePorts(text string) (Ports, error) {
	var ranges Ports
	for item := range strings.SplitSeq(text, ",") {
		if item = strings.TrimSpace(item); item == "" {
			continue
		}
		low, high, isRange := strings.Cut(item, "-")
		if !isRange {
			high = low
		}
		first, errFirst := strconv.ParseUint(strings.TrimSpace(low), 10, 16)
		last, errLast := strconv.ParseUint(strings.TrimSpace(high), 10, 16)
		if errFirst != nil || errLast != nil || first > last {
			return nil, fmt.Errorf("%q is not a port or a range of ports such as 30000-32767", item)
		}
		ranges = append(ranges, PortRange{int(first), int(last)})
	}
	return ranges.Union(nil), nil
}

// Union returns the ports in either set.
func (p Ports) Union(other Ports) Ports {
	all := slices.Concat(p, other)
	slices.SortFunc(all, func(a, b PortRange) int { return cmp.Compare(a.First, b.First) })
	var merged Ports
	for _, r := range all {
		if n := len(merged); n > 0 && r.First <= merged[n-1].Last+1 {
			merged[n-1].Last = max(merged[n-1].Last, r.Last)
		} else {
			merged = append(merged, r)
		}
	}
	return merged
}

// Without returns the ports of p that are not in other.
func (p Ports) Without(other Ports) Ports {
	var left Ports
	for _, r := range p {
		for _, hole := range other {
			if hole.Last < r.First || hole.First > r.Last {
				continue
			}
			if hole.First > r.First {
				left = append(left, PortRange{r.First, hole.First - 1})
			}
			r.First = hole.Last + 1
		}
		if r.First <= r.Last {
			left = append(left, r)
		}
	}
	return left
}

// Covers reports whether every port of other is in p.
func (p Ports) Covers(other Ports) bool { return len(other.Without(p)) == 0 }

// Count returns how many ports p holds.
func (p Ports) Count() int {
	count := 0
	for _, r := range p {
		count += r.Last - r.First + 1
	}
	return count
}

// Has reports whether port is in p.
func (p Ports) Has(port uint16) bool { return p.Covers(Ports{{int(port), int(port)}}) }

func (p Ports) String() string {
	items := make([]string, len(p))
	for i, r := range p {
		items[i] = strconv.Itoa(r.First)
		if r.Last != r.First {
			items[i] += "-" + strconv.Itoa(r.Last)
		}
	}
	return strings.Join(items, ",")
}

// MarshalText writes the set as String does.
func (p Ports) MarshalText() ([]byte, error) { return []byte(p.String()), nil }

// UnmarshalText reads what MarshalText wrote.
func (p *Ports) UnmarshalText(text []byte) (err error) {
	*p, err = ParsePorts(string(text))
	return err
}

// PortsIn is ParsePorts for a list that holds nothing when it does not parse, as the kernel's reserved ports do.
func PortsIn(text string) Ports {
	ports, _ := ParsePorts(text)
	return ports
}
