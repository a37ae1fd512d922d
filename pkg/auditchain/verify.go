package auditchain

import (
	"bufio"
	"bytes"
	"cmp"
	"crypto/ed25519"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"google.golang.org/protobuf/encoding/protojson"

	auditv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/audit/v1"
	"github.com/sallyport-mcp/sallyport/pkg/grantcert"
	"github.com/sallyport-mcp/sallyport/pkg/printable"
	"github.com/sallyport-mcp/sallyport/pkg/rawjson"
	"github.com/sallyport-mcp/sallyport/pkg/terms"
)

// maxLine is above any row with its certificate.
const maxLine = 16 << 20

// Verify reads an export, or several parts of one log in their order, in constant memory, and reports each fault.
// A checkpoint, if there is one, brings the keys to trust; without it the export's own are taken.
// An error means that the log could not be judged.
func Verify(export io.Reader, kept *auditv1.Checkpoint, report func(*auditv1.Fault)) (*auditv1.Verification, error) {
	v := newVerifier(kept, report)
	if kept != nil {
		if err := v.trust(kept.Key, kept.Root); err != nil || !ed25519.Verify(v.key, Statement(kept), kept.Signature) {
			return nil, errors.New("the checkpoint is damaged: its signature does not fit what it says")
		}
	}
	lines := bufio.NewScanner(export)
	lines.Buffer(nil, maxLine)
	for number := 1; lines.Scan(); number++ {
		if len(bytes.TrimSpace(lines.Bytes())) == 0 {
			continue
		}
		if err := v.line(number, lines.Bytes()); err != nil {
			return nil, err
		}
	}
	if err := lines.Err(); errors.Is(err, bufio.ErrTooLong) {
		return nil, errors.New("a line is longer than any row; an export has one JSON object a line")
	} else if err != nil {
		return nil, err
	}
	if start := v.summary.Anchor.GetPosition(); kept != nil && kept.Position < start {
		return nil, fmt.Errorf("the checkpoint is of row %d, and these rows come after row %d; give the earlier archives too, or a later checkpoint",
			kept.Position, start)
	}
	return v.end(), nil
}

func newVerifier(kept *auditv1.Checkpoint, report func(*auditv1.Fault)) *verifier {
	v := &verifier{kept: kept, report: report}
	v.certificates, _ = lru.New[string, []byte](4096) // only a size below one fails
	return v
}

type verifier struct {
	kept    *auditv1.Checkpoint
	report  func(*auditv1.Fault)
	summary auditv1.Verification

	key          ed25519.PublicKey
	proofs       *grantcert.Verifier
	certificates *lru.Cache[string, []byte]

	// head is the furthest row so far, and signed the last that had a signature.
	head, signed Head
	// broken is set if a fault since signed has explained why the next signature cannot fit.
	broken bool
	// skipped holds the first and last of each run of positions that has not come yet.
	skipped [][2]int64
	behind  *behind
	// tenant is that of the first row.
	tenant string
}

func (v *verifier) trust(key, root []byte) error {
	parsed, err := x509.ParseCertificate(root)
	if err != nil || len(key) != ed25519.PublicKeySize {
		return errors.New("the export's key or root certificate is damaged")
	}
	v.key, v.proofs = key, grantcert.NewVerifier(parsed)
	return nil
}

func (v *verifier) fault(kind string, position int64, id, format string, args ...any) {
	v.summary.Faults++
	v.report(&auditv1.Fault{Fault: kind, Position: position, Id: printable.Short(id, 100), Message: fmt.Sprintf(format, args...)})
}

func (v *verifier) line(number int, text []byte) error {
	fields, err := rawjson.ParseObject(text)
	seal := new(auditv1.Seal)
	sealed := err == nil && protojson.Unmarshal(fields[sealKey], seal) == nil && seal.Position > 0
	switch {
	case !sealed && v.summary.Rows == 0:
		return fmt.Errorf("line %d is not a sealed row; verify needs JSON Lines, which an admin or an auditor gets from "+
			"`sallyport audit export` with no filter but --since or --after", number)
	case err != nil || rawjson.Strict(text, 16, 0) != nil:
		v.fault(Unreadable, 0, "", "line %d is not a JSON object with each key once", number)
		return nil //nolint:nilerr // it is reported as a fault, and reading goes on
	case !sealed:
		v.fault(Added, 0, fields.String("id"), "line %d was added: it has no seal", number)
		return nil
	case v.key == nil && seal.Key != nil:
		if err := v.trust(seal.Key, seal.Root); err != nil {
			return err
		}
	case v.summary.Rows == 0 && v.kept != nil && seal.Key != nil && !bytes.Equal(seal.Key, v.key):
		return errors.New("the checkpoint was signed with another key than this log: it is another deployment's, or the log was replaced")
	}
	if tenant := fields.String("tenant"); v.summary.Rows == 0 && v.kept != nil && tenant != "" && tenant != v.kept.Tenant {
		return fmt.Errorf("the checkpoint is of the tenant %q, and this log of %q", v.kept.Tenant, printable.Short(tenant, 100))
	}
	v.tenant = cmp.Or(v.tenant, fields.String("tenant"))
	if seal.Anchor != nil {
		v.anchor(seal.Anchor)
	}
	delete(fields, sealKey)
	v.row(seal, fields)
	return nil
}

func (v *verifier) row(seal *auditv1.Seal, fields rawjson.Object) {
	v.summary.Rows++
	if !v.stays(seal) {
		v.place(seal, fields.String("id"))
	}
	v.content(seal, fields)
}

// compare holds a row to the checkpoint, if that is of its position.
func (v *verifier) compare(at int64, hash []byte, id string) {
	if at == v.kept.GetPosition() && !bytes.Equal(hash, v.kept.Hash) {
		v.fault(Cut, at, id, "row %d is not the one that the checkpoint saw: the log was cut or rewritten at or before it", at)
	}
}

// place checks where a row stands in the chain.
func (v *verifier) place(seal *auditv1.Seal, id string) {
	at := seal.Position
	v.compare(at, seal.Hash, id)
	switch {
	case at <= v.head.Position:
		v.late(at, id)
		return
	case at > v.head.Position+1:
		v.skipped, v.broken = append(v.skipped, [2]int64{v.head.Position + 1, at - 1}), true
	case !bytes.Equal(seal.Previous, v.head.Hash):
		v.fault(Reordered, at, id, "row %d was not sealed after what is now row %d: one of them was reordered or replaced", at, at-1)
		v.broken = true
	}
	if v.head = (Head{at, seal.Hash}); seal.Signature == nil {
		return
	}
	if !v.broken && (v.key == nil || !ed25519.Verify(v.key, Stretch(v.signed, v.head), seal.Signature)) {
		v.fault(Rewritten, at, id, "%s rewritten: the signature does not fit", rows(v.signed.Position+1, at))
	}
	v.signed, v.broken = v.head, false
}

// late accounts for a row that comes after a later one.
func (v *verifier) late(at int64, id string) {
	i := slices.IndexFunc(v.skipped, func(run [2]int64) bool { return run[0] <= at && at <= run[1] })
	if i < 0 {
		v.fault(Added, at, id, "a second row %d was added", at)
		return
	}
	rest := [][2]int64{{v.skipped[i][0], at - 1}, {at + 1, v.skipped[i][1]}}
	v.skipped = slices.Replace(v.skipped, i, i+1, slices.DeleteFunc(rest, func(run [2]int64) bool { return run[0] > run[1] })...)
	v.fault(Reordered, at, id, "row %d was reordered: it comes after row %d", at, v.head.Position)
}

// content checks what a row says.
func (v *verifier) content(seal *auditv1.Seal, fields rawjson.Object) {
	at, id, content := seal.Position, fields.String("id"), Content(fields)
	if seal.Certificate != nil {
		v.certificates.Add(fields.String("certificate"), seal.Certificate)
	}
	switch {
	case seal.Fault == Removed:
		v.fault(Removed, at, id, "row %d was removed", at)
	case !bytes.Equal(Hash(seal.Previous, content), seal.Hash):
		v.fault(Edited, at, id, "row %d was edited: it is not what was sealed", at)
	case seal.Fault == Reordered:
		v.fault(Reordered, at, id, "row %d was reordered: it has another sequence number than it was sealed with", at)
	case seal.Fault != "":
		v.fault(Misfiled, at, id, "row %d was misfiled: the columns that lists search were edited", at)
	case fields.String("kind") == terms.KindCall && fields.String("decision") == terms.Allowed && v.proofs != nil:
		row := new(auditv1.Record)
		_ = protojson.UnmarshalOptions{DiscardUnknown: true}.Unmarshal(content, row) // what cannot be read has no proof
		der, _ := v.certificates.Get(row.Certificate)
		if err := CheckProof(v.proofs, der, row); err != nil {
			v.fault(BadProof, at, id, "row %d is a call whose proof fails: %s", at, err)
		}
		v.summary.Proofs++
	}
}

func (v *verifier) end() *auditv1.Verification {
	v.leaveBehind()
	for _, run := range v.skipped {
		v.fault(Removed, run[0], "", "%s removed", rows(run[0], run[1]))
	}
	switch last := v.head.Position; {
	case last < v.kept.GetPosition():
		v.fault(Cut, last+1, "", "%s cut off: the checkpoint of %s has %d rows", rows(last+1, v.kept.Position), v.kept.At.AsTime().Format(time.RFC3339), v.kept.Position)
	case last == 0:
		v.fault(Cut, 1, "", "the log is empty, and a tenant's never is")
	case v.signed.Position < last:
		v.fault(Cut, last, "", "no signature covers the rows after %d: the log was cut short, or its end was rewritten", v.signed.Position)
	}
	v.summary.Position, v.summary.Hash = v.head.Position, v.head.Hash
	return &v.summary
}

func rows(first, last int64) string {
	if first == last {
		return fmt.Sprintf("row %d was", first)
	}
	return fmt.Sprintf("rows %d to %d were", first, last)
}
