// Package packing splits the record of an allowed call, or of its outcome, into what like calls share and what is its own.
//
// The view audit.records puts the parts together again, so they are a stored format. A record that does not
// fit that format exactly is left whole.
package packing

import (
	"bytes"
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/hex"
	"slices"

	"github.com/google/uuid"
	"google.golang.org/protobuf/proto"

	auditv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/audit/v1"
	"github.com/sallyport-mcp/sallyport/pkg/auditlog"
	"github.com/sallyport-mcp/sallyport/pkg/ids"
	"github.com/sallyport-mcp/sallyport/pkg/terms"
)

const traceSize = 16

// In a proof, these come before the MAC of the arguments and before the nonce: each is a field's tag and its length.
const (
	macHeader   = "\x2a\x20"
	nonceHeader = "\x32\x24"
)

// Parts are a record's. For one that is left whole, only Body is set, and is the record.
type Parts struct {
	// Shared and ProofStart make the template. An outcome has no ProofStart.
	Shared, ProofStart []byte
	// Template is the digest of those two.
	Template []byte
	ID       []byte
	// Own is the trace's id. A call's goes on with its arguments' digest, its signature, its MAC and the end of its proof.
	Own []byte
	// Body holds the members that have an index, as a JSON object.
	Body []byte
}

// Split takes a record as auditlog.Prepare left it, and does not change it.
func Split(record *auditv1.Record) Parts {
	shared := proto.CloneOf(record)
	parts, fits := take(shared)
	if !fits {
		return Parts{Body: auditlog.JSON(record)}
	}
	parts.Shared = auditlog.JSON(shared)
	digest := sha256.Sum256(slices.Concat(parts.Shared, parts.ProofStart))
	parts.Template = digest[:len(uuid.Nil)]
	return parts
}

// take removes from a record what is its own.
func take(record *auditv1.Record) (parts Parts, fits bool) {
	id, err := uuid.Parse(record.GetId())
	trace := fromHex(record.GetTraceId())
	if err != nil || id.String() != record.Id || len(trace) != traceSize {
		return parts, false
	}
	parts = Parts{ID: id[:], Own: trace, Body: []byte("{}")}
	if record.Conversation != "" {
		parts.Body = auditlog.JSON(&auditv1.Record{Conversation: record.Conversation})
	}
	switch {
	case record.Kind == terms.KindOutcome:
		fits = record.CallId == ids.Paired(record.Id)
		record.CallId = ""
	case record.Kind == terms.KindCall && record.Decision == terms.Allowed:
		fits = parts.addProof(record)
		record.ArgumentsDigest, record.Proof, record.ProofSignature = "", nil, nil
	}
	record.Id, record.TraceId, record.Conversation = "", "", ""
	return parts, fits
}

func (p *Parts) addProof(call *auditv1.Record) (fits bool) {
	digest := fromHex(call.ArgumentsDigest)
	start, rest, _ := bytes.Cut(call.Proof, []byte(call.ArgumentsDigest+macHeader))
	if len(digest) != sha256.Size || len(call.ProofSignature) != ed25519.SignatureSize || len(start) == 0 || len(rest) < sha256.Size {
		return false
	}
	mac := rest[:sha256.Size]
	end, fits := bytes.CutPrefix(rest[sha256.Size:], []byte(nonceHeader+call.Id))
	p.ProofStart, p.Own = start, slices.Concat(p.Own, digest, call.ProofSignature, mac, end)
	return fits
}

// fromHex returns nil for a text that its bytes would not give back.
func fromHex(text string) []byte {
	decoded, _ := hex.DecodeString(text)
	if hex.EncodeToString(decoded) != text {
		return nil
	}
	return decoded
}
