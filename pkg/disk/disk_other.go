//go:build !linux

package disk

import (
	"io/fs"
	"math"
	"os"
)

// Free is not measured here.
func Free(string) (int, error) { return math.MaxInt, nil }

// Hold holds nothing here.
func Hold(string, int) error { return nil }

// Owner takes every file for this user's.
func Owner(fs.FileInfo) int { return os.Geteuid() }

func allocated(info fs.FileInfo) int { return int(info.Size()) }
