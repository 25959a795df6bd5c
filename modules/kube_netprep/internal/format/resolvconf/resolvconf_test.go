package resolvconf

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestParse(t *testing.T) {
	for text, want := range map[string]string{
		"": "[] []",
		"nameserver 192.0.2.1\nsearch a.example b.example\n":                                  "[192.0.2.1] [a.example b.example]",
		"# nameserver 127.0.0.1\r\n; nameserver ::1\r\n\tnameserver\t192.0.2.1 # ours\r\n":    "[192.0.2.1] []",
		"search old.example\nsearch a.example. . a.example\nnameserver\nnameserver a.b":       "[] [a.example]",
		"nameserver fe80::1%eth0\nnameserver 192.0.2.2\nnameserver 192.0.2.3\nnameserver ::1": "[fe80::1%eth0 192.0.2.2 192.0.2.3] []",
	} {
		servers, search := Parse(text)
		assert.Equal(t, want, fmt.Sprint(servers, search), text)
	}
}
