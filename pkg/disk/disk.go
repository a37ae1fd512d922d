// Package disk measures and holds space in file systems. Off Linux it finds room everywhere.
package disk

import (
	"errors"
	"io/fs"
	"path/filepath"
)

// smallest is what any entry counts as, so that empty files do not use up the inodes unseen.
const smallest = 4 << 10

// Used returns the bytes that a directory takes, with all that is in it. It follows no link, and stops once it has passed a limit.
func Used(dir string, limit int) (used int, _ error) {
	err := filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		var info fs.FileInfo
		if err == nil {
			info, err = entry.Info()
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		} else if err != nil {
			return err
		}
		used += max(allocated(info), smallest)
		if used > limit {
			return fs.SkipAll
		}
		return nil
	})
	return used, err
}
