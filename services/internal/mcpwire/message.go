// Package mcpwire reads and writes MCP's messages as raw JSON, in either era of the protocol, for the gateway and the broker.
//
// The SDK's typed messages round large numbers and drop fields that it does not know, so no call passes through them.
package mcpwire

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	commonv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/common/v1"
	"github.com/sallyport-mcp/sallyport/pkg/exposed"
	"github.com/sallyport-mcp/sallyport/pkg/rawjson"
	"github.com/sallyport-mcp/sallyport/pkg/terms"
)

// Message is a request, a notification or a response. Its parts share Raw's memory.
type Message struct {
	Raw    []byte
	ID     json.RawMessage
	Method string
	// Meta is the _meta of Params.
	Fields, Params, Meta rawjson.Object
}

// Methods and notifications that more than one package names.
const (
	CallTool     = "tools/call"
	Complete     = "completion/complete"
	Cancelled    = "notifications/cancelled"
	ToolsChanged = "notifications/tools/list_changed"
)

// Parse splits a message into its parts. It checks only that it is a JSON object.
func Parse(raw []byte) (*Message, error) {
	fields, err := rawjson.ParseObject(raw)
	if err != nil {
		return nil, err
	}
	params := fields.Object("params")
	meta := params.Object("_meta")
	return &Message{Raw: raw, ID: fields["id"], Method: fields.String("method"), Fields: fields, Params: params, Meta: meta}, nil
}

// Encode returns a request or, without an id, a notification, on one line.
func Encode(id json.RawMessage, method string, params []byte) []byte {
	fields := rawjson.Object{"jsonrpc": []byte(`"2.0"`)}.Set("method", method)
	if id != nil {
		fields["id"] = id
	}
	if len(params) > 0 {
		fields["params"] = oneLine(params)
	}
	return fields.Bytes()
}

// Respond returns the response to a request, on one line.
func (m *Message) Respond(reply *commonv1.Reply) []byte {
	id := m.ID
	if id == nil {
		id = []byte("null")
	}
	member, value := `,"result":`, reply.Result
	if reply.Error != nil {
		member, value = `,"error":`, reply.Error
	}
	return slices.Concat([]byte(`{"jsonrpc":"2.0","id":`), oneLine(id), []byte(member), oneLine(value), []byte("}"))
}

func oneLine(raw []byte) []byte {
	if bytes.IndexByte(raw, '\n') < 0 && bytes.IndexByte(raw, '\r') < 0 {
		return raw
	}
	return rawjson.Compact(raw)
}

// WithID returns the message under another id.
func (m *Message) WithID(id json.RawMessage) *Message {
	other := *m
	other.Fields = maps.Clone(m.Fields)
	other.Fields["id"], other.ID = id, id
	other.Raw = other.Fields.Bytes()
	return &other
}

// WithParams returns the message with other params.
func (m *Message) WithParams(params rawjson.Object) *Message {
	other := *m
	other.Fields, other.Params = maps.Clone(m.Fields).Set("params", params), params
	other.Meta = params.Object("_meta")
	other.Raw = other.Fields.Bytes()
	return &other
}

// IsRequest reports whether the message awaits a response.
func (m *Message) IsRequest() bool { return m.Method != "" && m.ID != nil }

// IsResponse reports whether the message answers a request.
func (m *Message) IsResponse() bool {
	return m.Method == "" && (m.Fields["result"] != nil || m.Fields["error"] != nil)
}

// Revision returns the revision that a stateless request names, or "" in the earlier era.
func (m *Message) Revision() string {
	if revision := m.Meta.String(mcp.MetaKeyProtocolVersion); revision >= terms.StatelessRevision {
		return revision
	}
	return ""
}

// Subject returns the name or the URI that a request is about.
func (m *Message) Subject() string {
	if m.Method == exposed.ReadResource {
		return m.Params.String("uri")
	}
	return m.Params.String("name")
}

// Cancels returns the id of the request that the message withdraws, or "".
func (m *Message) Cancels() string {
	if m.Method != Cancelled {
		return ""
	}
	return string(m.Params["requestId"])
}

// Reply returns what a response says.
func (m *Message) Reply() *commonv1.Reply {
	return &commonv1.Reply{Result: m.Fields["result"], Error: m.Fields["error"]}
}

// Fingerprint is the same for a request and its repeats.
func (m *Message) Fingerprint() string {
	arguments, _ := rawjson.Digest(m.Params["arguments"]) // many requests have none
	return fmt.Sprintf("%s %q %s", m.Method, m.Subject(), arguments)
}
