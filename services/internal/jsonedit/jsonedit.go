// Package jsonedit changes the texts within JSON, and leaves every other byte as it is.
package jsonedit

import (
	"bytes"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/sallyport-mcp/sallyport/pkg/rawjson"
)

// Rewrite passes each string, name and number of JSON through change. What that changes becomes a string.
// From the first fault on, nothing is kept.
func Rewrite(raw []byte, change func(text string, quoted bool) string) []byte {
	return RewriteByKey(raw, func(_, text string, quoted bool) string { return change(text, quoted) })
}

// RewriteByKey is Rewrite that also gives the name of a member with its value, and "" with anything else.
func RewriteByKey(raw []byte, change func(key, text string, quoted bool) string) []byte {
	decoder := jsontext.NewDecoder(bytes.NewBuffer(raw), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	var out []byte
	var previous string
	for copied := 0; ; {
		token, err := decoder.ReadToken()
		if err != nil {
			return out
		}
		end := int(decoder.InputOffset())
		piece := raw[copied:end]
		copied = end
		if token.Kind() == '"' || token.Kind() == '0' {
			key, text := "", token.String()
			if within, read := decoder.StackIndex(decoder.StackDepth()); within == '{' && read%2 == 0 {
				key = previous
			}
			previous = text
			if changed := change(key, text, token.Kind() == '"'); changed != text {
				before := len(piece) - len(bytes.TrimLeft(piece, " \t\r\n,:"))
				piece = slices.Concat(piece[:before], rawjson.Marshal(changed))
			}
		}
		out = append(out, piece...)
	}
}
