//go:build vm && full

package vmtest

func init() { full = true }
