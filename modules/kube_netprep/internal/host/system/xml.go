package system

import (
	"slices"
	"strings"
)

// element is a part of an XML file, without its text.
type element struct {
	name       string
	attributes map[string]string
	children   []element
}

// parseXML returns the outermost element. A broken file, which firewalld does not load, gives an empty one.
// It knows only tags and comments; encoding/xml would add 100 kB to the program.
func parseXML(text string) element {
	var open []element
	for {
		var found bool
		if _, text, found = strings.Cut(text, "<"); !found {
			return element{}
		}
		if strings.HasPrefix(text, "!--") {
			_, text, _ = strings.Cut(text, "-->")
			continue
		}
		if strings.HasPrefix(text, "?") || strings.HasPrefix(text, "!") {
			continue
		}

		var tag element
		ends := strings.HasPrefix(text, "/")
		tag, text = parseTag(strings.TrimPrefix(text, "/"))
		if !ends {
			open = append(open, tag)
			if !strings.HasPrefix(text, "/>") {
				continue
			}
		}
		last := len(open) - 1
		if last < 0 || open[last].name != tag.name {
			return element{}
		}
		if last == 0 {
			return open[0]
		}
		open[last-1].children = append(open[last-1].children, open[last])
		open = open[:last]
	}
}

// parseTag reads a name and attributes. The rest begins with the tag's "/>" or ">".
func parseTag(text string) (tag element, rest string) {
	const space = " \t\r\n"
	end := max(strings.IndexAny(text, space+"/>"), 0)
	tag, rest = element{name: text[:end], attributes: map[string]string{}}, text[end:]
	for {
		if rest = strings.TrimLeft(rest, space); rest == "" || rest[0] == '/' || rest[0] == '>' {
			return tag, rest
		}
		name, quoted, _ := strings.Cut(rest, "=")
		if quoted = strings.TrimLeft(quoted, space); quoted == "" {
			return tag, ""
		}
		tag.attributes[strings.TrimSpace(name)], rest, _ = strings.Cut(quoted[1:], quoted[:1])
	}
}

func (e element) all(name string) []element {
	return slices.DeleteFunc(slices.Clone(e.children), func(child element) bool { return child.name != name })
}

func (e element) has(name string) bool { return len(e.all(name)) > 0 }
