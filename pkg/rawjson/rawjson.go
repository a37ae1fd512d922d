// Package rawjson handles JSON without changing what it says: no number is rounded and no member is dropped.
package rawjson

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Compact returns valid JSON without its insignificant white space.
func Compact(raw []byte) []byte {
	var out bytes.Buffer
	if json.Compact(&out, raw) != nil {
		return raw
	}
	return out.Bytes()
}

// Canonical returns one spelling for JSON that differs only in key order, white space and string escapes.
// Unlike RFC 8785 it leaves numbers as they are written, so two different numbers never meet.
func Canonical(raw []byte) ([]byte, error) {
	if wide(raw) {
		return canonicalWide(raw)
	}
	return canonical(raw)
}

func canonical(raw []byte) ([]byte, error) {
	value := jsontext.Value(bytes.Clone(raw))
	// Servers really send invalid UTF-8, as the lone surrogates of JavaScript strings. A duplicate key has no one meaning.
	err := value.Format(jsontext.ReorderRawObjects(true), jsontext.AllowInvalidUTF8(true))
	return value, err
}

// Digest returns the SHA-256 of the canonical form, in hex.
func Digest(raw []byte) (string, error) {
	spelling, err := Canonical(raw)
	sum := sha256.Sum256(spelling)
	return hex.EncodeToString(sum[:]), err
}

// Object is a JSON object whose members stay raw.
type Object map[string]json.RawMessage

var errNotObject = errors.New("not a JSON object")

// ParseObject splits an object into its members, which share raw's memory. Of two equal keys the last wins.
func ParseObject(raw []byte) (Object, error) {
	if jsontext.Value(raw).Kind() != '{' {
		return nil, errNotObject
	}
	decoder := decoders.Get().(*jsontext.Decoder)
	defer decoders.Put(decoder)
	decoder.Reset(bytes.NewBuffer(raw), lenient)
	defer decoder.Reset(new(bytes.Buffer))

	object := make(Object, min(len(raw)/48, 32))
	_, err := decoder.ReadToken()
	for err == nil && decoder.PeekKind() != '}' {
		var key jsontext.Token
		if key, err = decoder.ReadToken(); err != nil {
			break
		}
		name := key.String()
		var value jsontext.Value
		value, err = decoder.ReadValue()
		end := int(decoder.InputOffset())
		object[name] = raw[end-len(value) : end : end]
	}
	if err != nil || string(bytes.Trim(raw[decoder.InputOffset():], space)) != "}" {
		return nil, errNotObject
	}
	return object, nil
}

const space = " \t\r\n"

var (
	decoders = sync.Pool{New: func() any { return new(jsontext.Decoder) }}
	lenient  = jsonv2.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
)

// Object returns a member that is an object, or an empty one.
func (o Object) Object(name string) Object {
	if member, err := ParseObject(o[name]); err == nil {
		return member
	}
	return Object{}
}

// String returns a member that is a string, or "".
func (o Object) String(name string) string {
	return Text(o[name])
}

// Text returns a JSON string's value, or "" for anything else.
func Text(raw []byte) string {
	if len(raw) == 0 || raw[0] != '"' {
		return ""
	}
	var short [64]byte
	value, _ := jsontext.AppendUnquote(short[:0], raw) // invalid UTF-8 is replaced
	return string(value)
}

// Set replaces a member and returns the object.
func (o Object) Set(name string, value any) Object {
	o[name] = Marshal(value)
	return o
}

// Bytes joins the members, sorted by name.
func (o Object) Bytes() []byte {
	size, names := len("{}"), make([]string, 0, 32)
	for name, value := range o {
		size += len(`"":,`) + len(name) + len(value)
		names = append(names, name)
	}
	slices.Sort(names)
	out := append(make([]byte, 0, size), '{')
	for i, name := range names {
		if i > 0 {
			out = append(out, ',')
		}
		out, _ = jsontext.AppendQuote(out, name) // names are valid UTF-8 once parsed
		out = append(append(out, ':'), o[name]...)
	}
	return append(out, '}')
}

// MarshalJSON implements json.Marshaler.
func (o Object) MarshalJSON() ([]byte, error) { return o.Bytes(), nil }

// Marshal encodes a value of the program's own making, and leaves raw members as they are.
func Marshal(value any) []byte {
	if object, ok := value.(Object); ok {
		return object.Bytes()
	}
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		panic(fmt.Errorf("encoding a %T: %w", value, err))
	}
	return bytes.TrimSuffix(out.Bytes(), []byte("\n"))
}

// Decode parses JSON into maps, slices and scalars, with every number as a json.Number.
func Decode(raw []byte) (any, error) {
	decoder := json.NewDecoder(bytes.NewReader(raw))
	decoder.UseNumber()
	var value any
	err := decoder.Decode(&value)
	return value, err
}
