package pipeline

import (
	"bytes"
	"context"
	"encoding/hex"
	"errors"
	"net/http"

	commonv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/common/v1"
	registryv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/registry/v1"
	"github.com/sallyport-mcp/sallyport/pkg/ids"
	"github.com/sallyport-mcp/sallyport/pkg/rawjson"
	"github.com/sallyport-mcp/sallyport/pkg/rpc"
	"github.com/sallyport-mcp/sallyport/pkg/seal"
	"github.com/sallyport-mcp/sallyport/services/gateway/internal/steps"
	"github.com/sallyport-mcp/sallyport/services/internal/budget"
	"github.com/sallyport-mcp/sallyport/services/internal/flight"
	"github.com/sallyport-mcp/sallyport/services/internal/mcpwire"
)

// Origin is where a request came from.
type Origin struct {
	// Scope is the server of /mcp/SERVER. It is empty at /mcp, where tools go by their aliases.
	Scope string
	// Credential is kept so that a caller who has waited can be identified again.
	Credential string
	Client     mcpwire.Client
	// Conversation is the name that the request gives its conversation, if any.
	Conversation string
	// OldBroker is set for a broker that knows nothing of labels.
	OldBroker bool
	// Traced is set if the client asked for a trace, which is then to show every service.
	Traced bool
	// Memory is what a large request holds of the gateway's budget.
	Memory *budget.Lease
}

func (o Origin) visitor(ctx context.Context) flight.Visitor {
	visitor := flight.Visitor{Client: o.Client, Owner: rpc.Caller(ctx).TokenId, Conversation: o.Conversation}
	visitor.Fingerprint = func() string { return o.Scope + " " + o.Client.Fingerprint() }
	return visitor
}

// Request is a call as it arrived.
type Request struct {
	// AnyReplica is set if the call is here, and not at the replica that keeps its token's servers, on the word of a cache.
	AnyReplica bool
	Origin
	// Server is empty if Name is an alias.
	Server, Name string
	Arguments    []byte
	// Paths are what a broker has found the arguments to name.
	Paths *commonv1.Paths
	// Malformed is why the arguments were found unfit while the request was read.
	Malformed   error
	ApprovalRef string
	// AsTool is set for tools/call, which cannot name what stands for resources and prompts.
	AsTool bool
	// Header is set in the stateless revision, whose headers repeat some arguments.
	Header http.Header
}

// call is a request whose arguments have been read. It is all that lasts from one attempt to the next.
type call struct {
	Request
	id string
	// digest is empty if the arguments are malformed.
	digest string
	// linkShown is set if the caller has been shown the link to the call's ticket, or has waited long enough without it.
	linkShown bool
	turn      turn
}

func (p *Pipeline) newCall(ctx context.Context, req Request) *call {
	c := &call{Request: req, id: ids.Ordered()}
	if c.Malformed == nil {
		c.digest, c.Malformed = steps.Do(ctx, "read", func(ctx context.Context) (string, error) { return p.readArguments(ctx, c) })
	}
	return c
}

// readArguments makes the arguments a compact object, and returns their digest.
// Duplicate keys, invalid UTF-8 and depth have been checked with the whole message.
func (p *Pipeline) readArguments(ctx context.Context, c *call) (digest string, _ error) {
	if len(c.Arguments) == 0 || string(c.Arguments) == "null" {
		c.Arguments = []byte("{}")
	}
	if err := rawjson.CheckArguments(c.Arguments); err != nil {
		return "", err
	}
	if bytes.ContainsAny(c.Arguments, " \t\r\n") {
		c.Arguments = rawjson.Compact(c.Arguments)
	}
	canonical, err := rawjson.Canonical(c.Arguments)
	if err != nil {
		return "", errors.New("the arguments have no one meaning")
	}
	return p.Digest(ctx, canonical), nil
}

// Digest returns what the log keeps of arguments in their canonical form.
func (p *Pipeline) Digest(ctx context.Context, canonical []byte) string {
	key, ok := p.digestKeys.Load(rpc.Tenant(ctx))
	if !ok {
		key, _ = p.digestKeys.LoadOrStore(rpc.Tenant(ctx), p.Key.Derive("arguments", rpc.Tenant(ctx)))
	}
	return hex.EncodeToString(key.(seal.Key).MAC(canonical))
}

// NameAt returns a tool's name at /mcp/SCOPE, or at /mcp if scope is empty.
func NameAt(scope string, tool *registryv1.Tool) string {
	if scope == "" {
		return tool.Alias
	}
	return tool.Name
}
