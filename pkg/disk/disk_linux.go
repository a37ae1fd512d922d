package disk

import (
	"errors"
	"io/fs"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// Free returns the bytes that an ordinary user can still write in a directory's file system.
func Free(dir string) (int, error) {
	var stat unix.Statfs_t
	if err := unix.Statfs(dir, &stat); err != nil {
		return 0, &fs.PathError{Op: "statfs", Path: dir, Err: err}
	}
	return int(stat.Bavail) * int(stat.Bsize), nil
}

// Hold makes a file that takes some bytes of the disk.
func Hold(name string, size int) error {
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(unix.Fallocate(int(file.Fd()), 0, 0, int64(size)), file.Truncate(int64(size)), file.Close())
}

// Owner returns the id of a file's owner.
func Owner(info fs.FileInfo) int { return int(info.Sys().(*syscall.Stat_t).Uid) }

func allocated(info fs.FileInfo) int { return int(info.Sys().(*syscall.Stat_t).Blocks) * 512 }
