//go:build full

package hostpath

func init() { seeds = 100 }
