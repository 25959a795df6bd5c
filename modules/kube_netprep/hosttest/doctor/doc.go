// Package doctor tests the doctor on real clusters with planted faults, and on nodes that imitate other plugins.
package doctor
