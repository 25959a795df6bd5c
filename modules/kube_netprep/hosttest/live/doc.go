// Package live tests that no run harms a real cluster while it runs.
package live
