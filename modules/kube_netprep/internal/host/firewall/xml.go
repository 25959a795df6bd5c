package firewall

import (
	"encoding/xml"
	"io"
	"slices"
	"strings"
)

// element is a part of an XML file, without its text.
type element struct {
	name       string
	attributes map[string]string
	children   []element
}

// UnmarshalXML keeps every attribute and child, whatever its name.
func (e *element) UnmarshalXML(decoder *xml.Decoder, start xml.StartElement) error {
	var content struct {
		Children []element `xml:",any"`
	}
	err := decoder.DecodeElement(&content, &start)
	*e = element{start.Name.Local, map[string]string{}, content.Children}
	for _, attribute := range start.Attr {
		e.attributes[attribute.Name.Local] = attribute.Value
	}
	return err
}

// parseXML returns the outermost element. A broken file, which firewalld does not load, gives an empty one.
func parseXML(text string) element {
	// Only descriptions hold anything but ASCII, so the declared encoding does not matter.
	decoder := xml.NewDecoder(strings.NewReader(strings.ToValidUTF8(text, "?")))
	decoder.CharsetReader = func(_ string, input io.Reader) (io.Reader, error) { return input, nil }
	var root element
	if decoder.Decode(&root) != nil {
		return element{}
	}
	return root
}

func (e element) all(name string) []element {
	return slices.DeleteFunc(slices.Clone(e.children), func(child element) bool { return child.name != name })
}

func (e element) has(name string) bool { return len(e.all(name)) > 0 }
