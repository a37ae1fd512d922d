package program

import (
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"

	"github.com/sallyport-mcp/sallyport/services/proxy/internal/rmtree"
)

// unusedFor is how long a set of packages stays after a server last started on it.
const unusedFor = 30 * 24 * time.Hour

// usedSuffix names the file beside a tree whose time is that of the tree's last use.
const usedSuffix = ".used"

// noteUse may fail, as on a full disk or before the tenant has a directory. RemoveUnused makes the file that is missing.
func noteUse(tree string, now time.Time) {
	if os.Chtimes(tree+usedSuffix, now, now) != nil {
		_ = os.WriteFile(tree+usedSuffix, nil, 0o600)
	}
}

// RemoveUnused deletes the sets of packages on which no server has started for a long time. One that is needed again is installed again.
func (p *Preparer) RemoveUnused(now time.Time) error {
	trees, err := filepath.Glob(filepath.Join(p.Packages, "*", "*"))
	failures := []error{err}
	for _, tree := range trees {
		if info, err := os.Lstat(tree); err != nil || !info.IsDir() || len(info.Name()) != len(digest()) {
			continue
		}
		used, err := os.Stat(tree + usedSuffix)
		if err != nil {
			noteUse(tree, now)
		} else if now.Sub(used.ModTime()) > unusedFor {
			failures = append(failures, removeTree(tree))
		}
	}
	return errors.Join(failures...)
}

// removeTree takes the tree's name first, so that no server starts on half of one. While the tenant installs, it does nothing.
func removeTree(tree string) error {
	lock := flock.New(filepath.Join(filepath.Dir(tree), "lock"))
	defer lock.Close()
	if free, err := lock.TryLock(); !free {
		return err
	}
	leaving := filepath.Join(filepath.Dir(tree), "installing")
	if err := rmtree.Remove(leaving); err != nil {
		return err
	}
	if err := os.Rename(tree, leaving); err != nil {
		return err
	}
	return errors.Join(os.Remove(tree+usedSuffix), rmtree.Remove(leaving))
}
