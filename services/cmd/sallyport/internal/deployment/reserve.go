package deployment

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/sallyport-mcp/sallyport/pkg/disk"
	"github.com/sallyport-mcp/sallyport/pkg/telemetry"
)

const (
	reserveFile     = "reserve"
	reserveInterval = 250 * time.Millisecond
)

var errDiskFull = errors.New("the disk of Sallyport's database is full, so no call runs until its operator has made room")

// reserve is a file that holds space beside the private database. When the disk runs low it is deleted, and calls are refused,
// so that the space is left for the operator to revoke, pause and archive with.
type reserve struct {
	dir  string
	size int
	full atomic.Bool
}

// keep looks once before it returns, so that the database has room to start.
func (r *reserve) keep(life *lifetime) {
	telemetry.Gauge("sallyport_disk_free_bytes", "The free space of the private database's disk.", func(context.Context) (int64, error) {
		free, err := disk.Free(r.dir)
		return int64(free), err
	})
	r.settle(r.check())
	life.background(func(ctx context.Context) {
		for {
			select {
			case <-ctx.Done():
				return
			case <-time.After(reserveInterval):
			}
			if lack := r.check(); (lack != nil) != r.full.Load() {
				r.settle(lack)
			}
		}
	})
}

// check returns an error that names the remedy if the disk is too full. It takes more room to leave that state than to stay out of it.
func (r *reserve) check() error {
	free, err := disk.Free(r.dir)
	needed := r.size / 2
	if _, err := os.Stat(filepath.Join(r.dir, reserveFile)); errors.Is(err, fs.ErrNotExist) {
		needed = 2 * r.size
	}
	if err != nil || free >= needed {
		return nil //nolint:nilerr // a disk that cannot be measured stops nothing
	}
	return fmt.Errorf("the disk of %s has %s free, and calls are refused until it has %s; look in homes/, "+
		"or run: sallyport audit archive --before 30d --out FILE --shrink",
		r.dir, humanize.IBytes(uint64(free)), humanize.IBytes(uint64(2*r.size)))
}

func (r *reserve) settle(lack error) {
	r.full.Store(lack != nil)
	name := filepath.Join(r.dir, reserveFile)
	if lack != nil {
		slog.Error("the disk is full", "error", lack)
		_ = os.Remove(name) // there may be none
	} else if err := disk.Hold(name, r.size); err != nil {
		slog.Warn("no space could be held in reserve", "error", err)
	}
}

func (r *reserve) room() error {
	if r.full.Load() {
		return errDiskFull
	}
	return nil
}
