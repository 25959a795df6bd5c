package state

import (
	"os"

	"golang.org/x/sys/unix"

	"kube_netprep/modules/kube_netprep/internal/format/dropin"
	"kube_netprep/modules/kube_netprep/internal/node"
)

// Observe reads our files. unusable says why a state file that exists was not taken.
func Observe() (files map[string]node.File, record node.Record, unusable string) {
	files = map[string]node.File{}
	for _, name := range node.OwnFiles {
		// One that cannot be read differs from what it should hold, and is replaced.
		files[name], _ = observeFile(name, fileMode)
	}

	file, err := observeFile(node.StateFile, fileMode)
	if !file.Exists && !file.FolderMissing {
		// An empty directory is the last trace of a run or a reset that was cut off, unless somebody has mounted it there.
		entries, listErr := os.ReadDir(node.StateDir)
		file.Irregular = file.Irregular || exists(node.OptionsFile) || listErr == nil && len(entries) == 0 && attributesOf(node.StateDir)&unix.STATX_ATTR_MOUNT_ROOT == 0 && !isSymlink(node.StateDir)
	}
	files[node.StateFile] = file
	if err == nil && file.Exists {
		if record, err = Decode([]byte(file.Content)); err == nil {
			return files, record, ""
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

// Write saves the record.
func Write(record node.Record) error {
	content, err := Encode(record)
	if err != nil {
		return err
	}
	return WriteFile(node.StateFile, content)
}

// Distrust makes the state file irregular, so that the next run rewrites it and tests again. It is for a failed test that
// cannot be recorded, and needs no room on the disk.
func Distrust() { _ = os.Chmod(node.StateFile, 0o444) }

// Remove removes the options and the state file, and the directories that were made for our files unless somebody else has come to use them.
func Remove(directories []string) error {
	for _, directory := range directories {
		_ = unix.Rmdir(directory)
	}
	if err := RemoveFile(node.OptionsFile); err != nil {
		return err
	}
	if err := RemoveFile(node.StateFile); err != nil {
		return err
	}
	_ = unix.Rmdir(node.StateDir)
	return nil
}
