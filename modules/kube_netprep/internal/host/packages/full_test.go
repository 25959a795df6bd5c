//go:build full

package packages

func init() { full = true }
