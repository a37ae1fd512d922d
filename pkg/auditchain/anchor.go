package auditchain

import (
	"bytes"
	"cmp"
	"crypto/ed25519"
	"fmt"

	auditv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/audit/v1"
	"github.com/sallyport-mcp/sallyport/pkg/rawjson"
)

// Anchoring returns what is signed of an anchor.
func Anchoring(a *auditv1.Anchor) []byte {
	return fmt.Appendf(nil, "sallyport audit anchor v1\n%s\n%d %x\n%d %x\n%t %x\n",
		a.Tenant, a.Position, a.Hash, a.SignedPosition, a.SignedHash, a.Archived, a.Staying)
}

// Stay adds a row to the digest of those that stay behind an anchor.
func Stay(digest []byte, seal *auditv1.Seal) []byte {
	return Hash(digest, fmt.Appendf(nil, "%d %x %x\n", seal.Position, seal.Previous, seal.Hash))
}

// behind is the rows that come after an anchor in a file, and before it in the chain.
type behind struct {
	anchor *auditv1.Anchor
	digest []byte
}

// anchor starts a part of the log. The first is taken on its signature, and a later one must go on where the rows so far end.
func (v *verifier) anchor(anchor *auditv1.Anchor) {
	v.leaveBehind()
	if v.key == nil || !ed25519.Verify(v.key, Anchoring(anchor), anchor.Signature) || cmp.Or(v.tenant, anchor.Tenant) != anchor.Tenant {
		v.fault(Rewritten, anchor.Position, "", "the word that the log goes on after row %d is forged: its signature does not fit", anchor.Position)
		return
	}
	if anchor.Archived {
		v.behind = &behind{anchor: anchor}
	}
	if v.summary.Rows > 0 {
		return
	}
	v.summary.Anchor = anchor
	v.head, v.signed = Head{anchor.Position, anchor.Hash}, Head{anchor.SignedPosition, anchor.SignedHash}
	v.compare(anchor.Position, anchor.Hash, "")
}

// stays takes a row that lies behind the anchor, and reports whether this is one.
func (v *verifier) stays(seal *auditv1.Seal) bool {
	if v.behind != nil && seal.Position <= v.behind.anchor.Position {
		v.behind.digest = Stay(v.behind.digest, seal)
		return true
	}
	v.leaveBehind()
	return false
}

func (v *verifier) leaveBehind() {
	if b := v.behind; b != nil && !bytes.Equal(b.digest, b.anchor.Staying) {
		v.fault(Rewritten, b.anchor.Position, "",
			"of the rows up to %d that stayed when it was archived, one was removed, added or replaced", b.anchor.Position)
	}
	v.behind = nil
}

// Checker checks the seals of rows as the database gives them. It leaves their proofs alone.
type Checker struct{ v *verifier }

// NewChecker takes the log's key, and its latest cut if it has one.
func NewChecker(key ed25519.PublicKey, cut *auditv1.Anchor) Checker {
	v := newVerifier(nil, func(*auditv1.Fault) {})
	v.key = key
	if cut != nil {
		v.anchor(cut)
	}
	return Checker{v}
}

// Add takes the next row.
func (c Checker) Add(row *auditv1.SealedRow) {
	fields, _ := rawjson.ParseObject(row.Content) // what cannot be read matches no hash
	c.v.row(row.Seal, fields)
}

// End returns what was found.
func (c Checker) End() *auditv1.Verification { return c.v.end() }
