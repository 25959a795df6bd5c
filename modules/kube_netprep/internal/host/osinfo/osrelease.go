package osinfo

import (
	"strings"

	"kube_netprep/modules/kube_netprep/internal/format/conffile"
	"kube_netprep/modules/kube_netprep/internal/host/hostfs"
	"kube_netprep/modules/kube_netprep/internal/node"
)

// ParseOSRelease reads the text of an os-release file.
func ParseOSRelease(text string) node.Distro {
	variables := conffile.Variables(strings.ToValidUTF8(text, "?"))
	distro := node.Distro{
		ID:         strings.ToLower(variables["ID"]),
		VersionID:  variables["VERSION_ID"],
		PlatformID: variables["PLATFORM_ID"],
		PrettyName: variables["PRETTY_NAME"],
	}
	for like := range strings.FieldsSeq(strings.ReplaceAll(variables["ID_LIKE"], ",", " ")) {
		distro.Like = append(distro.Like, strings.ToLower(like))
	}
	if distro.PrettyName == "" {
		distro.PrettyName = strings.TrimSpace(variables["NAME"] + " " + distro.VersionID)
	}
	return distro
}

func readDistro(r hostfs.Root) node.Distro {
	return ParseOSRelease(r.Text(r.First("/etc/os-release", "/usr/lib/os-release")))
}
