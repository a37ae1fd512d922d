// Package packing splits the record of an allowed call, or of its outcome, into what like calls share and what is its own.
//
// The view audit.records puts the parts together again, so they are a stored format. A record that does not
// fit that format exactly is left whole.
package packing

import (
	"bytes"
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"slices"

	"github.com/google/uuid"

	"github.com/sallyport-mcp/sallyport/pkg/ids"
	"github.com/sallyport-mcp/sallyport/pkg/rawjson"
	"github.com/sallyport-mcp/sallyport/pkg/terms"
)

const traceSize = 16

// In a proof, these come before the MAC of the arguments and before the nonce: each is a field's tag and its length.
const (
	macHeader   = "\x2a\x20"
	nonceHeader = "\x32\x24"
)

// Parts are a record's. For one that is left whole, only Shared is set, and is the record.
type Parts struct {
	// Shared and ProofStart make the template. An outcome has no ProofStart.
	Shared, ProofStart []byte
	// Template is the digest of those two.
	Template []byte
	ID       []byte
	// Own is the trace's id. A call's goes on with its arguments' digest, its signature, its MAC and the end of its proof.
	Own []byte
	// Rest holds the members that have an index, as a JSON object.
	Rest []byte
}

// Split takes a record as auditlog.Encode wrote it.
func Split(record []byte) Parts {
	fields, err := rawjson.ParseObject(record)
	if err != nil {
		return Parts{Shared: record}
	}
	parts, fits := take(fields)
	if !fits {
		return Parts{Shared: record}
	}
	rest := rawjson.Object{}
	if conversation, ok := fields["conversation"]; ok {
		rest["conversation"] = conversation
		delete(fields, "conversation")
	}
	parts.Rest, parts.Shared = rest.Bytes(), fields.Bytes()
	digest := sha256.Sum256(slices.Concat(parts.Shared, parts.ProofStart))
	parts.Template = digest[:len(uuid.Nil)]
	return parts
}

// take removes from a record what is its own.
func take(fields rawjson.Object) (parts Parts, fits bool) {
	text := takeText(fields, "id")
	id, err := uuid.Parse(text)
	trace := fromHex(takeText(fields, "trace_id"))
	if err != nil || id.String() != text || len(trace) != traceSize {
		return parts, false
	}
	parts = Parts{ID: id[:], Own: trace}
	switch kind := fields.String("kind"); {
	case kind == terms.KindOutcome:
		return parts, takeText(fields, "call_id") == ids.Paired(text)
	case kind == terms.KindCall && fields.String("decision") == terms.Allowed:
		return parts, parts.takeProof(fields, text)
	}
	return parts, false
}

func (p *Parts) takeProof(fields rawjson.Object, id string) (fits bool) {
	digestText := takeText(fields, "arguments_digest")
	digest := fromHex(digestText)
	signature := fromBase64(takeText(fields, "proof_signature"))
	proof := fromBase64(takeText(fields, "proof"))
	start, rest, _ := bytes.Cut(proof, []byte(digestText+macHeader))
	if len(digest) != sha256.Size || len(signature) != ed25519.SignatureSize || len(start) == 0 || len(rest) < sha256.Size {
		return false
	}
	mac := rest[:sha256.Size]
	end, fits := bytes.CutPrefix(rest[sha256.Size:], []byte(nonceHeader+id))
	p.ProofStart, p.Own = start, slices.Concat(p.Own, digest, signature, mac, end)
	return fits
}

func takeText(fields rawjson.Object, name string) string {
	text := fields.String(name)
	delete(fields, name)
	return text
}

// fromHex returns nil for a text that its bytes would not give back.
func fromHex(text string) []byte {
	decoded, _ := hex.DecodeString(text)
	if hex.EncodeToString(decoded) != text {
		return nil
	}
	return decoded
}

// fromBase64 returns nil for a text that its bytes would not give back.
func fromBase64(text string) []byte {
	decoded, _ := base64.StdEncoding.DecodeString(text)
	if base64.StdEncoding.EncodeToString(decoded) != text {
		return nil
	}
	return decoded
}
