package ansible_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/modules/kube_netprep/internal/ansible"
)

func read(t *testing.T, content string) (ansible.Request, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "args")
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return ansible.ReadRequest(path)
}

func nested(levels int) string {
	return `{"deep":` + strings.Repeat("[", levels-1) + strings.Repeat("]", levels-1) + "}"
}

func listOf(items int) string { return `{"long":[` + strings.Repeat("0,", items-1) + "0]}" }

func sized(size int) string { return "{}" + strings.Repeat(" ", size-2) }

func TestRequestSeparatesAnsiblesKeys(t *testing.T) {
	args := map[string]any{"n": json.Number("5.0"), "list": []any{nil, true, map[string]any{}}}
	const own = `"n": 5.0, "list": [null, true, {}]`
	for content, want := range map[string]ansible.Request{
		`{` + own + `, "_ansible_from_the_future": [1], "_ansible_diff": null}`:   {Args: args},
		`{` + own + `, "_ansible_check_mode": true, "_ansible_diff": false}`:      {Args: args, CheckMode: true},
		`{` + own + `, "_ansible_diff": 1, "_ansible_no_log": "True"}`:            {Args: args, Diff: true, NoLog: true},
		`{"ANSIBLE_MODULE_ARGS": {` + own + `, "_ansible_check_mode": " yes " }}`: {Args: args, CheckMode: true},
		"\ufeff{" + own + "}\r\n": {Args: args},
	} {
		got, err := read(t, content)
		require.NoError(t, err, content)
		assert.Equal(t, want, got, content)
	}
}

func TestBadFilesAreRefused(t *testing.T) {
	keys := make([]string, ansible.MaxItems+1)
	for i := range keys {
		keys[i] = fmt.Sprintf(`"k%d":1`, i)
	}
	for content, want := range map[string]string{
		"":                                 "is empty",
		" \n":                              "is empty",
		"state=absent":                     "not valid JSON",
		`{"a": 1,}`:                        "not valid JSON",
		`{"a": [1}`:                        "not valid JSON",
		"null":                             "must hold a JSON object",
		"[]":                               "must hold a JSON object",
		"{} {}":                            "more text follows",
		"{\"a\": \"\xff\"}":                "not UTF-8",
		`{"live": true, "live": false}`:    "live is given twice",
		`{"_ansible_check_mode": "maybe"}`: "_ansible_check_mode must be true or false",
		nested(ansible.MaxDepth + 1):       "deep is nested more than 32 levels",
		listOf(ansible.MaxItems + 1):       "long has more than 1000 items",
		sized(ansible.MaxBytes + 1):        "larger than 1 MiB",

		`{"wide":{` + strings.Join(keys, ",") + "}}": "wide has more than 1000 items",
	} {
		_, err := read(t, content)
		assert.ErrorContains(t, err, want, "%.60s", content)
	}
	_, err := ansible.ReadRequest(filepath.Join(t.TempDir(), "missing"))
	assert.ErrorIs(t, err, os.ErrNotExist)
}

func TestLimitsAreInclusive(t *testing.T) {
	for _, content := range []string{nested(ansible.MaxDepth), listOf(ansible.MaxItems), sized(ansible.MaxBytes)} {
		_, err := read(t, content)
		assert.NoError(t, err, "%.60s", content)
	}
}

func TestEveryPrefixIsCutOff(t *testing.T) {
	const whole = `{"state": "present", "list": [1.5, true, {"a": null}], "_ansible_check_mode": true}`
	for size := 1; size < len(whole); size++ {
		_, err := ansible.ParseRequest([]byte(whole[:size]))
		assert.ErrorContains(t, err, "cut off", whole[:size])
	}
}

func TestWriteGivesOneLineWithoutNulls(t *testing.T) {
	var out bytes.Buffer
	result := struct {
		ansible.Response
		Ready bool `json:"ready"`
	}{Response: ansible.Failure("a\nb\u0085c\u2028d\xff", nil)}
	require.NoError(t, ansible.Write(&out, result))
	assert.Equal(t, `{"changed":false,"failed":true,"msg":"a\nb\u0085c\u2028d\ufffd","warnings":[],"diff":[],`+
		`"invocation":{"module_args":{}},"ready":false}`+"\n", out.String())

	out.Reset()
	require.NoError(t, ansible.Write(&out, ansible.Response{Diff: []ansible.Diff{{BeforeHeader: "h", After: "a"}}}))
	assert.Contains(t, out.String(), `"diff":[{"before_header":"h","after_header":"","before":"","after":"a"}]`)

	out.Reset()
	require.Error(t, ansible.Write(&out, math.NaN()))
	assert.Empty(t, out.String())
}
