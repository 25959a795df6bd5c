package sysctlconf

import (
	"errors"
	"fmt"
	"math/big"
	"path"
	"slices"
	"strings"
	"unicode"
)

const (
	maxNameLength = 255
	// namePunctuation is what keys and interface names use beside letters and digits.
	namePunctuation = "_-./:@+"
	// notInLinkNames would end the key in a boot file, make it a pattern, or stand for bytes that are not text.
	notInLinkNames = "=*?[]{}\\\uFFFD"
)

// Canonical returns the dotted name of a key in either spelling. A dot inside a component becomes a slash, as in
// net.ipv4.conf.eth0/100.rp_filter. It refuses a key that could leave /proc/sys, match other keys or break a line.
func Canonical(key string) (string, error) {
	if len(key) > maxNameLength {
		return "", fmt.Errorf("a sysctl name has at most %d characters", maxNameLength)
	}
	if key == "" {
		return "", errors.New("a sysctl name cannot be empty")
	}
	_, link, _, _ := SplitLinkKey(swapSeparators(keyPath(key)))
	for i, r := range key {
		// An interface may have nearly any name.
		inLink := strings.ContainsRune(link, r) && unicode.IsGraphic(r) && !unicode.IsSpace(r) && !strings.ContainsRune(notInLinkNames, r)
		if !isAlphanumeric(r) && !inLink && (i == 0 || !strings.ContainsRune(namePunctuation, r)) {
			return "", fmt.Errorf("%q is not a sysctl name such as net.ipv4.ip_forward: %q is not allowed there", key, r)
		}
	}
	components := strings.Split(keyPath(key), "/")
	leadsNowhere := func(component string) bool { return component == "" || component == "." || component == ".." }
	if len(components) < 2 || slices.ContainsFunc(components, leadsNowhere) {
		return "", fmt.Errorf("%q is not a sysctl name such as net.ipv4.ip_forward", key)
	}
	return swapSeparators(keyPath(key)), nil
}

// Path returns the file of a canonical name, relative to /proc/sys.
func Path(name string) string { return swapSeparators(name) }

// SameValue reports whether the kernel reads two values alike: white space only separates fields, and 0x10, 020 and 16
// are one number.
func SameValue(a, b string) bool {
	return slices.EqualFunc(strings.Fields(a), strings.Fields(b), func(x, y string) bool {
		if x == y {
			return true
		}
		m, n := number(x), number(y)
		return m != nil && n != nil && m.Cmp(n) == 0
	})
}

// number reads an integer as the kernel does, which takes no plus sign. It returns nil for anything else.
func number(field string) *big.Int {
	const longest = 21
	if len(field) > longest || strings.ContainsAny(field, "+_oO") || strings.HasPrefix(strings.ToLower(strings.TrimPrefix(field, "-")), "0b") {
		return nil
	}
	n, _ := new(big.Int).SetString(field, 0)
	return n
}

func isAlphanumeric(r rune) bool {
	return r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' || r >= '0' && r <= '9'
}

// keyPath follows the rule of sysctl.d: the first separator says whether a key is dotted or a path already.
func keyPath(key string) string {
	if i := strings.IndexAny(key, "./"); i >= 0 && key[i] == '.' {
		return swapSeparators(key)
	}
	return key
}

// normalize spells a key of a file canonically. Unlike Canonical it takes anything, as the loaders do.
func normalize(key string) string {
	return swapSeparators(strings.TrimPrefix(path.Clean(keyPath(key)), "/"))
}

func swapSeparators(text string) string {
	swapped := []byte(text)
	for i, c := range swapped {
		switch c {
		case '.':
			swapped[i] = '/'
		case '/':
			swapped[i] = '.'
		}
	}
	return string(swapped)
}

func isGlob(key string) bool { return strings.ContainsAny(key, "*?[") }

func globMatches(pattern, name string) bool {
	matched, err := path.Match(strings.ReplaceAll(Path(pattern), "[!", "[^"), Path(name))
	return err == nil && matched
}
