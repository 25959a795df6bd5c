// Package repotest writes shell scripts that build package repositories on a test host with the "managers" layer.
package repotest

import (
	"fmt"
	"strings"
)

// Package describes a package in terms that every format has.
type Package struct {
	// Version has the form 1.0-1.
	Name, Version string
	// Requires are names, or of the form "name >= version".
	Requires, Provides []string
	// Displaces is a package that cannot stay installed beside this one.
	Displaces string
	// Tree is a folder on the host whose content becomes the package's files.
	Tree string
	// Before and After are shell commands that run around the unpacking.
	Before, After string
}

// Format is a kind of package and of repository.
type Format struct {
	// build runs in an empty folder with the package's files in ./tree, and leaves the package in $repo.
	build func(Package) string
	// index runs in $repo.
	index string
}

// The formats that Debian's tools can build.
var (
	Deb = Format{buildDeb, `for deb in *.deb; do
	dpkg-deb --field "$deb"
	printf 'Filename: ./%s\nSize: %s\nSHA256: %s\n\n' "$deb" "$(stat -c %s "$deb")" "$(sha256sum <"$deb" | cut -c-64)"
done >Packages
printf 'Date: %s\nSHA256:\n %s %s Packages\n' "$(date -Ru)" "$(sha256sum <Packages | cut -c-64)" "$(stat -c %s Packages)" >Release`}
	RPM  = Format{buildRPM, "createrepo_c --quiet --no-database ."}
	Arch = Format{buildArch, "tar -czf lab.db -C entries $(ls entries)"}
)

// Publish returns a script for sh -e that adds packages to the repository in dir, and indexes what is there.
// The name of each package's file starts with Name-Version.
func (f Format) Publish(dir string, packages ...Package) string {
	script := fmt.Sprintf("repo=%s\nmkdir -p \"$repo\"\n", dir)
	for _, p := range packages {
		script += "cd \"$(mktemp -d)\"\nmkdir tree\n"
		if p.Tree != "" {
			script += "cp -a " + p.Tree + "/. tree\n"
		}
		script += f.build(p)
	}
	return script + "cd \"$repo\"\n" + f.index + "\n"
}

// field is a line for each value that is set.
func field(format string, values ...string) string {
	var lines strings.Builder
	for _, value := range values {
		if value != "" {
			fmt.Fprintf(&lines, format+"\n", value)
		}
	}
	return lines.String()
}

func file(path, content string) string {
	return "cat >" + path + " <<'END'\n" + content + "END\n"
}

func buildDeb(p Package) string {
	requires := make([]string, len(p.Requires))
	for i, name := range p.Requires {
		if requires[i] = name; strings.Contains(name, " ") {
			requires[i] = strings.Replace(name, " ", " (", 1) + ")"
		}
	}
	return "mkdir tree/DEBIAN\n" +
		file("tree/DEBIAN/control", field("Package: %s", p.Name)+field("Version: %s", p.Version)+
			"Architecture: all\nMaintainer: lab\nDescription: test\n"+field("Depends: %s", strings.Join(requires, ", "))+
			field("Provides: %s", strings.Join(p.Provides, ", "))+field("Conflicts: %s", p.Displaces)) +
		file("tree/DEBIAN/preinst", "#!/bin/sh\n"+p.Before+"\n") +
		file("tree/DEBIAN/postinst", "#!/bin/sh\n"+p.After+"\n") +
		"chmod 755 tree/DEBIAN/*inst\n" +
		fmt.Sprintf("dpkg-deb -Znone --build tree \"$repo/%s-%s.deb\" >/dev/null\n", p.Name, p.Version)
}

func buildRPM(p Package) string {
	version, release, _ := strings.Cut(p.Version, "-")
	// A script in Lua needs no package that provides /bin/sh.
	const scriptlet = " -p <lua>\nassert(os.execute([==[%s]==]))"
	return file("spec", field("Name: %s", p.Name)+field("Version: %s", version)+field("Release: %s", release)+
		"Summary: test\nLicense: none\nAutoReqProv: no\n"+field("Requires: %s", p.Requires...)+
		field("Provides: %s", p.Provides...)+field("Obsoletes: %s < 99", p.Displaces)+
		"%description\ntest\n%install\ncp -a %{_topdir}/tree/. %{buildroot}\n"+
		field("%%pre"+scriptlet, p.Before)+field("%%post"+scriptlet, p.After)+"%files -f %{_topdir}/files\n") +
		`{ echo '%defattr(-,root,root)'; find tree ! -type d -printf '/%P\n'; } >files
rpmbuild --quiet -bb spec -D "_topdir $PWD" -D "_rpmdir $repo" -D '_build_name_fmt %%{NVRA}.rpm' -D '_buildhost lab' \
	-D '__os_install_post %{nil}' -D '_build_id_links none' -D '_binary_payload w0.ufdio'
`
}

// buildArch writes the index entry itself, since repo-add needs bsdtar.
func buildArch(p Package) string {
	id := p.Name + "-" + p.Version
	requires := make([]string, len(p.Requires))
	for i, name := range p.Requires {
		requires[i] = strings.ReplaceAll(name, " ", "")
	}
	entry := `"$repo/entries/` + id + `"`
	return file("tree/.PKGINFO", field("pkgname = %s", p.Name)+field("pkgver = %s", p.Version)+"arch = any\n"+
		field("depend = %s", requires...)+field("provides = %s", p.Provides...)+field("conflict = %s", p.Displaces)) +
		file("tree/.INSTALL", field("pre_install() { %s; }", p.Before)+field("post_install() { %s; }", p.After)) +
		`archive="$repo/` + id + `.pkg.tar"` + "\n" +
		"tar -cf \"$archive\" -C tree $(ls -A tree)\nmkdir -p " + entry + "\n" +
		file(entry+"/desc", field("%%FILENAME%%\n%s.pkg.tar\n", id)+field("%%NAME%%\n%s\n", p.Name)+field("%%VERSION%%\n%s\n", p.Version)+
			"%ARCH%\nany\n\n"+field("%%DEPENDS%%\n%s\n", strings.Join(requires, "\n"))+
			field("%%PROVIDES%%\n%s\n", strings.Join(p.Provides, "\n"))+field("%%CONFLICTS%%\n%s\n", p.Displaces)) +
		`printf '%%CSIZE%%\n%s\n\n' "$(stat -c %s "$archive")" >>` + entry + "/desc\n"
}
