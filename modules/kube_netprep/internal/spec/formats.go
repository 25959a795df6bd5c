package spec

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"kube_netprep/modules/kube_netprep/internal/node"
)

const (
	oldestKubeVersion node.KubeVersion = 28

	// findingCode is the format whose choices are the declared findings.
	findingCode = "finding-code"

	// networkOrAddress is the format of the options that open something, where a guess could open too much.
	networkOrAddress = "network-or-address"

	digits        = "0123456789"
	alphanumerics = digits + "abcdefghijklmnopqrstuvwxyz"
)

// convert turns a valid value into what node.Options holds, by the schema's format.
// An error continues the sentence "value of <option> …".
func convert(schema *Schema, value any) (any, error) {
	if fields, isMapping := value.(map[string]any); isMapping {
		if schema.Format == flowFormat {
			return parseFlow(fields)
		}
		return parseSetting(fields)
	}
	text, _ := value.(string)
	switch schema.Format {
	case "":
		return value, nil
	case "kube-version":
		return parseKubeVersion(text)
	case "port-range":
		return parsePortRange(text)
	case "cidr":
		return parseCIDR(text)
	case "cidr-or-address", networkOrAddress:
		if address, ok := parseAddress(text); ok {
			return netip.PrefixFrom(address, address.BitLen()), nil
		}
		if prefix, err := netip.ParsePrefix(text); err == nil && prefix != prefix.Masked() && schema.Format == networkOrAddress {
			return nil, fmt.Errorf("has host bits in %s: write %s for that one address, or %s for the whole network", prefix, prefix.Addr(), prefix.Masked())
		}
		return parseCIDR(text)
	case "address":
		if address, ok := parseAddress(text); ok && !address.IsUnspecified() && !address.IsMulticast() {
			return address, nil
		}
		return nil, mustBe("an IP address such as 192.0.2.10, without a prefix length", text)
	case "address-or-name":
		if address, ok := parseAddress(text); ok || isDNSName(text) {
			return address, nil
		}
		return nil, mustBe("an IP address or a DNS name", text)
	case findingCode:
		if !slices.Contains(schema.Enum, text) {
			return nil, errors.New(noMatch(schema, text))
		}
		return text, nil
	case "module":
		return strings.ReplaceAll(text, "-", "_"), nil
	}
	panic("options.json has the unknown format " + schema.Format)
}

func mustBe(expected string, value any) error {
	return fmt.Errorf("must be %s, got: %s", expected, show(value))
}

func consistsOf(text, alphabet string) bool {
	return text != "" && strings.Trim(text, alphabet) == ""
}

func parseKubeVersion(text string) (node.KubeVersion, error) {
	release := strings.TrimPrefix(strings.ToLower(text), "v")
	build := "0"
	if i := strings.IndexAny(release, "-+"); i >= 0 {
		release, build = release[:i], release[i+1:]
	}
	rest, isFirstMajor := strings.CutPrefix(release, "1.")
	minorText, patch, hasPatch := strings.Cut(rest, ".")
	minor, err := strconv.ParseUint(minorText, 10, 8)
	version := node.KubeVersion(minor)
	switch {
	case !isFirstMajor, err != nil, hasPatch && !consistsOf(patch, digits), !consistsOf(build, alphanumerics+".+-"):
		return 0, mustBe("a Kubernetes version such as 1.34, 1.34.3 or v1.34.3+k3s1", text)
	case len(text) == len("1.3") && version*10 >= oldestKubeVersion:
		return 0, fmt.Errorf(`is %s, which is how YAML reads an unquoted %[1]s0: quote it, as in "%[1]s0"`, text)
	case version < oldestKubeVersion:
		return 0, mustBe(oldestKubeVersion.String()+" or later", text)
	}
	return version, nil
}

// patchOf is -1 for a version without a third number.
func patchOf(version string) (patch int) {
	var major, minor int
	if _, err := fmt.Sscanf(strings.TrimLeft(version, "vV"), "%d.%d.%d", &major, &minor, &patch); err != nil {
		return -1
	}
	return patch
}

// parsePortRange reads the forms of kube-apiserver's --service-node-port-range: first-last, first+count and one port.
func parsePortRange(text string) (node.Ports, error) {
	spelled := text
	if base, offset, found := strings.Cut(text, "+"); found {
		first, errFirst := strconv.Atoi(base)
		more, errMore := strconv.Atoi(offset)
		if errFirst == nil && errMore == nil {
			spelled = fmt.Sprintf("%d-%d", first, first+more)
		}
	}
	ports, err := node.ParsePorts(spelled)
	if err != nil || len(ports) != 1 || ports.Has(0) {
		return nil, mustBe("one range of ports from 1 to 65535, such as 30000-32767", text)
	}
	return ports, nil
}

// parseCIDR clears the host bits, as Kubernetes does.
func parseCIDR(text string) (netip.Prefix, error) {
	prefix, err := netip.ParsePrefix(text)
	if err != nil || prefix.Addr().Is4In6() {
		return netip.Prefix{}, mustBe("a CIDR such as 10.233.0.0/18 or fd00:10::/64", text)
	}
	return prefix.Masked(), nil
}

func parseAddress(text string) (netip.Addr, bool) {
	address, err := netip.ParseAddr(text)
	return address.Unmap(), err == nil && address.Zone() == ""
}

// isDNSName wants a last label that does not start with a digit, so that a mistyped address does not pass for a name.
func isDNSName(text string) bool {
	labels := strings.Split(strings.TrimSuffix(strings.ToLower(text), "."), ".")
	for _, label := range labels {
		if !consistsOf(label, alphanumerics+"-_") || label[0] == '-' {
			return false
		}
	}
	return len(text) <= 254 && !consistsOf(labels[len(labels)-1][:1], digits)
}
