// Package archives writes a part of the audit log to a file, and has it removed from the database only once that file is safe.
package archives

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"connectrpc.com/connect/v2"

	auditv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/audit/v1"
	"github.com/sallyport-mcp/sallyport/pkg/auditchain"
)

// Move has export fill a new file, and then calls cut. If export writes nothing there is no file, and cut gets an empty archive.
func Move(name string, export func(io.Writer) error, cut func(*auditv1.Archive) error) error {
	archive, err := write(name, export)
	if err != nil {
		return err
	}
	err = cut(archive)
	switch code := connect.CodeOf(err); {
	case err == nil || archive.File == "":
		return err
	case code == connect.CodeAborted || code == connect.CodeFailedPrecondition:
		// No cut was made, so the next archive will have these rows again.
		return errors.Join(err, os.Remove(name))
	}
	return fmt.Errorf("%w; keep %s if the log has a row that names it (sallyport audit list --kind audit), and archive again", err, name)
}

// write gives the file its name only when it is whole, verified and on the disk.
func write(name string, export func(io.Writer) error) (*auditv1.Archive, error) {
	if _, err := os.Lstat(name); err == nil {
		return nil, fmt.Errorf("%s exists already, and an archive is never overwritten", name)
	}
	file, err := os.CreateTemp(filepath.Dir(name), "."+filepath.Base(name)+".partial-*")
	if err != nil {
		return nil, err
	}
	defer os.Remove(file.Name())
	defer file.Close()
	if err := cmp.Or(export(file), file.Sync()); err != nil {
		return nil, err
	}
	written, err := file.Seek(0, io.SeekCurrent)
	if err != nil || written == 0 {
		return &auditv1.Archive{}, err
	}
	var first *auditv1.Fault
	found, err := auditchain.Verify(io.NewSectionReader(file, 0, written), nil, func(fault *auditv1.Fault) { first = cmp.Or(first, fault) })
	if err != nil {
		return nil, err
	}
	if first != nil {
		return nil, fmt.Errorf("the log is not as it was sealed, so nothing is archived: %s; see: sallyport audit verify", first.Message)
	}
	if err := os.Rename(file.Name(), name); err != nil {
		return nil, err
	}
	archive := &auditv1.Archive{After: found.Anchor.GetPosition(), Through: found.Position, Hash: found.Hash, File: filepath.Base(name)}
	return archive, syncDir(filepath.Dir(name))
}

func syncDir(name string) error {
	dir, err := os.Open(name)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
