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
	"github.com/sallyport-mcp/sallyport/pkg/rpc"
)

// Pending ends the name of an archive whose cut may or may not have been made. It can be the only copy of its rows.
const Pending = ".pending"

// Cut has an archive's rows removed from the database. It may be called again for the same archive.
type Cut func(*auditv1.Archive) error

// Move has export fill a new file, and then calls cut. If export writes nothing there is no file, and cut gets an empty archive.
// The file gets its name last, and a Move that was interrupted before that is finished by the next one of the same name.
func Move(name string, export func(io.Writer) error, cut Cut) error {
	if _, err := os.Lstat(name); err == nil {
		return fmt.Errorf("%s exists already, and an archive is never overwritten", name)
	}
	if _, err := os.Lstat(name + Pending); err == nil {
		return Finish(name, cut)
	}
	archive, err := write(name, export)
	if err != nil {
		return err
	}
	err = cut(archive)
	if archive.File == "" {
		return err
	}
	if refused(err) {
		// No cut was made, so the next archive will have these rows again.
		return errors.Join(err, os.Remove(name+Pending))
	}
	return conclude(name, err)
}

// Finish goes on with a pending archive. It never deletes one, since that may be another log's.
func Finish(name string, cut Cut) error {
	file, err := os.Open(name + Pending)
	if err != nil {
		return err
	}
	defer file.Close()
	archive, err := describe(name, file)
	if err != nil {
		return fmt.Errorf("%s: %w", file.Name(), err)
	}
	if err = cut(archive); refused(err) {
		return fmt.Errorf("%s. If %s is from this tenant's log, no row was removed for it, and you can delete it", rpc.Message(err), file.Name())
	}
	return conclude(name, err)
}

func refused(err error) bool {
	return err != nil && (connect.CodeOf(err) == connect.CodeAborted || connect.CodeOf(err) == connect.CodeFailedPrecondition)
}

func conclude(name string, cutErr error) error {
	if cutErr != nil {
		return fmt.Errorf("%s. Keep %s, which may be the only copy of its rows; the same command again finishes it", rpc.Message(cutErr), name+Pending)
	}
	return rename(name+Pending, name)
}

// write makes the pending file only when it is whole, verified and on the disk.
func write(name string, export func(io.Writer) error) (*auditv1.Archive, error) {
	file, err := os.CreateTemp(filepath.Dir(name), filepath.Base(name)+".partial-*")
	if err != nil {
		return nil, fmt.Errorf("cannot write %s: %w", name, errors.Unwrap(err))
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
	archive, err := describe(name, io.NewSectionReader(file, 0, written))
	if err != nil {
		return nil, err
	}
	return archive, rename(file.Name(), name+Pending)
}

// describe verifies an archive, and returns which rows it has.
func describe(name string, rows io.Reader) (*auditv1.Archive, error) {
	var first *auditv1.Fault
	found, err := auditchain.Verify(rows, nil, func(fault *auditv1.Fault) { first = cmp.Or(first, fault) })
	if err != nil {
		return nil, err
	}
	if first != nil {
		return nil, fmt.Errorf("the log is not as it was sealed, so nothing is archived: %s; see: sallyport audit verify", first.Message)
	}
	return &auditv1.Archive{After: found.Anchor.GetPosition(), Through: found.Position, Hash: found.Hash, File: filepath.Base(name)}, nil
}

// rename returns once the new name is on the disk.
func rename(from, to string) error {
	if err := os.Rename(from, to); err != nil {
		return err
	}
	dir, err := os.Open(filepath.Dir(to))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
