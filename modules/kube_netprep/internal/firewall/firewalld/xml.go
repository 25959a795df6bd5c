// Package firewalld is the model of firewalld's configuration: what its files let through, and how our openings are
// written in files and in commands. It touches no machine.
package firewalld

import (
	"encoding/xml"
	"io"
	"slices"
	"strings"

	"kube_netprep/modules/kube_netprep/internal/lists"
)

// Element is a part of one of firewalld's XML files.
type Element struct {
	XMLName    xml.Name
	Attributes []xml.Attr `xml:",any,attr"`
	Text       string     `xml:",chardata"`
	Children   []Element  `xml:",any"`
}

// Parse returns the outermost element of a file.
func Parse(text string) (Element, error) {
	// Only descriptions hold anything but ASCII, so the declared encoding does not matter.
	decoder := xml.NewDecoder(strings.NewReader(strings.ToValidUTF8(text, "?")))
	decoder.CharsetReader = func(_ string, input io.Reader) (io.Reader, error) { return input, nil }
	var root Element
	err := decoder.Decode(&root)
	return root, err
}

// element makes one from its name and the names and values of its attributes.
func element(name string, attributes ...string) Element {
	e := Element{XMLName: xml.Name{Local: name}}
	for pair := range slices.Chunk(attributes, 2) {
		e.Attributes = append(e.Attributes, xml.Attr{Name: xml.Name{Local: pair[0]}, Value: pair[1]})
	}
	return e
}

func textElement(name, text string) Element {
	return Element{XMLName: xml.Name{Local: name}, Text: text}
}

func (e Element) with(children ...Element) Element {
	e.Children = slices.Concat(e.Children, children)
	return e
}

// file is the element as the content of a file.
func (e Element) file() string {
	// An Element holds nothing that cannot be marshalled.
	text, _ := xml.MarshalIndent(e, "", "  ")
	return xml.Header + string(text) + "\n"
}

func (e Element) get(attribute string) string {
	for _, a := range e.Attributes {
		if a.Name.Local == attribute {
			return a.Value
		}
	}
	return ""
}

func (e Element) all(name string) []Element {
	return lists.Where(e.Children, func(child Element) bool { return child.XMLName.Local == name })
}

// first returns the zero Element when there is no such child.
func (e Element) first(name string) Element {
	found, _ := lists.Find(e.Children, func(child Element) bool { return child.XMLName.Local == name })
	return found
}

func (e Element) has(name string) bool { return e.first(name).XMLName.Local != "" }

// values returns one attribute of each child with the name.
func (e Element) values(name, attribute string) []string {
	var values []string
	for _, child := range e.all(name) {
		values = append(values, child.get(attribute))
	}
	return values
}
