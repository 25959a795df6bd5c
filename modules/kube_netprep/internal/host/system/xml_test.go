package system

import (
	"encoding/xml"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/molecule/lab"
)

type decoded struct {
	XMLName    xml.Name
	Attributes []xml.Attr `xml:",any,attr"`
	Children   []decoded  `xml:",any"`
}

func (d decoded) element() element {
	e := element{name: d.XMLName.Local, attributes: map[string]string{}}
	for _, attribute := range d.Attributes {
		e.attributes[attribute.Name.Local] = attribute.Value
	}
	for _, child := range d.Children {
		e.children = append(e.children, child.element())
	}
	return e
}

func TestXMLAgreesWithTheStandardLibrary(t *testing.T) {
	t.Parallel()
	if !lab.InNode(t, withFirewalls) {
		return
	}
	texts := []string{"<!DOCTYPE a><a\n b = 'x>/'\tc=\"'\" ><!-- <d> --><e/>1 > 0<e ></e ></a>"}
	for _, file := range thisHost.glob(firewalldDefaults + "*/*.xml") {
		texts = append(texts, thisHost.Text(file))
	}
	require.Greater(t, len(texts), 100)
	for _, text := range texts {
		var want decoded
		require.NoError(t, xml.Unmarshal([]byte(text), &want), text)
		assert.Equal(t, want.element(), parseXML(text), text)
	}
}

func TestBrokenXMLIsEmpty(t *testing.T) {
	for _, text := range []string{"", "<", "</a>", "<a", "<a b", "<a b=", `<a b="c/>`, "<a><b></a>", "<a><!-- </a>"} {
		assert.Zero(t, parseXML(text), text)
	}
}
