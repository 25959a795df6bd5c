package kubelet

import (
	"fmt"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"

	"kube_netprep/modules/kube_netprep/internal/catalog"
	"kube_netprep/modules/kube_netprep/internal/host/hostfs"
	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
)

// setting is a value, and where it stands.
type setting struct{ value, place string }

// settings are by the name of a flag without its dashes, or of a key in a configuration file.
type settings map[string]setting

// readSettings lets a flag beat a configuration file, and a running kubelet beat both.
func readSettings(r hostfs.Root, installer catalog.Installer, processes []node.Process) settings {
	told := settings{}
	for _, pattern := range installer.ConfigFiles {
		for _, file := range r.Glob(pattern) {
			told.addConfig(r.Text(file), file)
		}
	}
	for _, pattern := range installer.FlagFiles {
		for _, file := range r.Glob(pattern) {
			told.addFlags(r.Text(file), file)
		}
	}
	for _, p := range processes {
		if p.Name == "kubelet" {
			told.addFlags(r.Text(fmt.Sprintf("/proc/%d/cmdline", p.PID)), "kubelet's command line")
		}
	}
	return told
}

// addConfig joins a list with commas, as a flag would have it. The installer itself refuses a file that does not parse.
func (s settings) addConfig(text, place string) {
	var config map[string]any
	_ = yaml.Unmarshal([]byte(text), &config)
	for key, value := range config {
		switch value := value.(type) {
		case string:
			s[key] = setting{value, place}
		case []any:
			s[key] = setting{strings.Join(lists.Map(value, func(item any) string { return fmt.Sprint(item) }), ","), place}
		}
	}
}

// addFlags finds long flags in a command line, an environment file or a unit, whatever quotes are around them.
func (s settings) addFlags(text, place string) {
	var words []string
	for line := range strings.Lines(text) {
		if !strings.HasPrefix(strings.TrimSpace(line), "#") {
			words = append(words, strings.FieldsFunc(line, func(c rune) bool { return unicode.IsSpace(c) || strings.ContainsRune("\x00\"'\\=", c) })...)
		}
	}
	for i := 1; i < len(words); i++ {
		if name, isFlag := strings.CutPrefix(words[i-1], "--"); isFlag && !strings.HasPrefix(words[i], "-") {
			s[name] = setting{words[i], place}
		}
	}
}
