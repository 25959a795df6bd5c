package state

import (
	"encoding/json"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"kube_netprep/modules/kube_netprep/internal/dropin"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/spec"
	"kube_netprep/modules/kube_netprep/internal/sysctlconf"
)

// Observe reads our three files. unusable says why a state file that exists was not taken.
func Observe() (files map[string]node.File, state node.State, unusable string) {
	files = map[string]node.File{}
	// A drop-in that cannot be read differs from what it should hold, and is replaced.
	files[node.ModulesFile], _ = observeFile(node.ModulesFile)
	files[node.SysctlFile], _ = observeFile(node.SysctlFile)

	file, err := observeFile(node.StateFile)
	if !file.Exists && !file.FolderMissing {
		// An empty directory is the last trace of a run or a reset that was cut off, unless somebody has mounted it there.
		entries, listErr := os.ReadDir(node.StateDir)
		file.Irregular = file.Irregular || listErr == nil && len(entries) == 0 && attributesOf(node.StateDir)&unix.STATX_ATTR_MOUNT_ROOT == 0 && !isSymlink(node.StateDir)
	}
	files[node.StateFile] = file
	if err == nil && file.Exists {
		if state, err = Decode([]byte(file.Content)); err == nil {
			return files, state, ""
		}
	}
	if err != nil {
		unusable = cause(err).Error()
	}
	return files, dropin.Recover(files[node.ModulesFile].Content, files[node.SysctlFile].Content), unusable
}

func isSymlink(path string) bool {
	_, err := os.Readlink(path)
	return err == nil
}

// Decode reads a state file of any released format.
func Decode(content []byte) (node.State, error) {
	var format struct{ Version int }
	if err := json.Unmarshal(content, &format); err != nil {
		return node.State{}, fmt.Errorf("it is damaged (%w)", err)
	}
	if format.Version > node.StateVersion {
		return node.State{}, fmt.Errorf("it has the newer format %d, and this release reads up to %d", format.Version, node.StateVersion)
	}
	var state node.State
	err := spec.Validate("state.json", content)
	if err == nil {
		err = json.Unmarshal(content, &state)
	}
	if err == nil {
		err = checkKeys(state)
	}
	if err != nil {
		return node.State{}, fmt.Errorf("it is damaged (%w)", err)
	}
	return state, nil
}

// checkKeys makes sure that a reset writes nowhere but to the keys that it names.
func checkKeys(state node.State) error {
	for _, record := range state.Sysctls {
		if name, err := sysctlconf.Canonical(record.Name); err != nil || name != record.Name {
			return fmt.Errorf("%q is not the name of a sysctl", record.Name)
		}
	}
	return nil
}

// Encode is the content of the state file.
func Encode(state node.State) (string, error) {
	content, err := json.MarshalIndent(state, "", "  ")
	return string(content) + "\n", err
}

// Write records the state.
func Write(state node.State) error {
	content, err := Encode(state)
	if err != nil {
		return err
	}
	return WriteFile(node.StateFile, content)
}

// Distrust makes the state file irregular, so that the next run rewrites it and tests again. It is for a failed test that
// cannot be recorded, and needs no room on the disk.
func Distrust() { _ = os.Chmod(node.StateFile, 0o444) }

// Remove removes the state file, and the folders that were made for our files unless somebody else has come to use them.
func Remove(state node.State) error {
	for _, folder := range state.Folders {
		_ = os.Remove(folder)
	}
	if err := RemoveFile(node.StateFile); err != nil {
		return err
	}
	_ = unix.Rmdir(node.StateDir)
	return nil
}
