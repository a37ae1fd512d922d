// Package endpoint serves MCP over streamable HTTP, in revision 2026-07-28 and the earlier ones, on one URL.
//
// The SDK does the handshakes, the sessions and the lists. A call, with its notices and questions, is served here as raw JSON,
// in one way for both eras: the SDK's typed messages round large numbers and drop fields that it does not know.
package endpoint

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"connectrpc.com/connect/v2"
	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"go.opentelemetry.io/otel/trace"

	commonv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/common/v1"
	"github.com/sallyport-mcp/sallyport/pkg/printable"
	"github.com/sallyport-mcp/sallyport/pkg/rawjson"
	"github.com/sallyport-mcp/sallyport/pkg/rpc"
	"github.com/sallyport-mcp/sallyport/pkg/terms"
	"github.com/sallyport-mcp/sallyport/services/gateway/internal/owners"
	"github.com/sallyport-mcp/sallyport/services/gateway/internal/peers"
	"github.com/sallyport-mcp/sallyport/services/gateway/internal/pipeline"
	"github.com/sallyport-mcp/sallyport/services/internal/budget"
	"github.com/sallyport-mcp/sallyport/services/internal/mcpwire"
)

// maxOpen bounds the requests and streams that are open at once.
const maxOpen = 16384

// Config is what the endpoint needs.
type Config struct {
	Peers    *peers.Peers
	Pipeline *pipeline.Pipeline
	// Owners is nil for a gateway that runs alone.
	Owners *owners.Owners
	// MaxRequest is in bytes.
	MaxRequest int
	MaxDepth   int
}

// Endpoint is the handler of /mcp and /mcp/{server}.
type Endpoint struct {
	Config
	serving             context.Context
	stateless, stateful http.Handler
	sessions            sessions
	// open counts requests, and memory the bytes of those that are large.
	open, memory *budget.Budget
}

// New returns an endpoint whose open-ended streams close when ctx ends.
func New(ctx context.Context, config Config) *Endpoint {
	e := &Endpoint{Config: config, serving: ctx, open: budget.New(maxOpen), memory: budget.New(largeRequests * config.MaxRequest)}
	e.stateless, e.stateful = e.sdkHandlers()
	return e
}

// exchange is one HTTP request, with what has been learnt of it.
type exchange struct {
	// anyReplica is set for a call that stays on this replica because its server seemed not to be kept.
	anyReplica bool
	w          http.ResponseWriter
	r          *http.Request
	*message
	origin pipeline.Origin
	caller *commonv1.Caller
	span   trace.Span
	// session is nil unless the request names one that is here.
	session *session
}

func (x *exchange) stateless() bool {
	return x.r.Header.Get("Mcp-Protocol-Version") >= terms.StatelessRevision
}

// owner is whom a session belongs to.
func (x *exchange) owner() string { return x.caller.TokenId + "/" + x.origin.Scope }

func (e *Endpoint) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	x := &exchange{w: w, r: r, origin: pipeline.Origin{Scope: printable.Line(r.PathValue("server")), Credential: e.credential(r)}}
	defer func() { x.origin.Memory.Release() }()
	if err := e.serve(x); err != nil {
		e.turnAway(x, err)
	}
}

// serve returns an error only if it has written nothing.
func (e *Endpoint) serve(x *exchange) error {
	// The body comes before the token, because it can name the trace that checking the token belongs to.
	if x.origin.Credential == "" {
		return peers.ErrNoToken
	}
	if err := e.readMessage(x); err != nil {
		return err
	}
	ctx := x.startSpan()
	defer x.span.End()
	if err := e.identify(ctx, x); err != nil {
		return err
	}
	ctx = rpc.WithCaller(ctx, x.caller)
	place := e.open.TryTake(x.caller.Tenant, 1)
	if place == nil {
		return refuse(http.StatusTooManyRequests, "the limit of %d open requests for a tenant is reached; try again shortly", e.open.Share())
	}
	defer place.Release()

	if !x.stateless() {
		x.session = e.sessions.find(x.r.Header.Get("Mcp-Session-Id"))
	}
	if forwarded, err := e.forward(ctx, x); forwarded || err != nil {
		return err
	}
	if x.session != nil && x.session.owner != x.owner() {
		return refuse(http.StatusForbidden, "that session belongs to another token or URL")
	}
	defer x.session.use()()
	err := e.route(ctx, x)
	if !errors.Is(err, pipeline.ErrKept) {
		return err
	}
	x.anyReplica = false
	if forwarded, err := e.forwardTo(ctx, x, owners.Token(x.caller.TokenId)); forwarded || err != nil {
		return err
	}
	return e.route(ctx, x)
}

// identify leaves the last word on a call to the pipeline, whose source may name the caller from memory.
func (e *Endpoint) identify(ctx context.Context, x *exchange) (err error) {
	source := e.Pipeline.Live
	if x.Method == mcpwire.CallTool && !isBuiltin(x.Subject()) && x.Params["requestState"] == nil {
		source = e.Pipeline.Snapshots
	}
	x.caller, err = source.Identify(ctx, x.origin.Credential)
	if x.caller.GetKind() == terms.Service {
		return refuse(http.StatusForbidden, "a service token applies configuration and uses no tools; use an agent's token")
	}
	return err
}

func (e *Endpoint) route(ctx context.Context, x *exchange) error {
	switch {
	case calls[x.Method] != nil && x.IsRequest():
		return e.serveCall(ctx, x)
	case x.session == nil:
	case x.r.Method == http.MethodGet:
		return e.serveSessionStream(ctx, x)
	case x.IsResponse() || x.Method == mcpwire.Cancelled:
		x.session.Note(x.Message)
		x.w.WriteHeader(http.StatusAccepted)
		return nil
	}
	e.passToSDK(ctx, x)
	return nil
}

// refusal is the error for a request that is turned away before it is taken as a call.
type refusal struct {
	status int
	said   jsonrpc.Error
}

func (r *refusal) Error() string { return r.said.Message }

func refuse(status int, format string, args ...any) *refusal {
	return &refusal{status, jsonrpc.Error{Code: jsonrpc.CodeInvalidRequest, Message: fmt.Sprintf(format, args...)}}
}

func (e *Endpoint) turnAway(x *exchange, err error) {
	refused, ok := errors.AsType[*refusal](err)
	switch {
	case ok:
	case connect.CodeOf(err) == connect.CodeUnauthenticated:
		x.w.Header().Set("WWW-Authenticate", e.challenge(x.r))
		refused = refuse(http.StatusUnauthorized, "%s", rpc.Message(err))
	case connect.CodeOf(err) == connect.CodePermissionDenied:
		refused = refuse(http.StatusForbidden, "%s", rpc.Message(err))
	default:
		refused = refuse(http.StatusServiceUnavailable, "Sallyport cannot check the token, so the request is refused; try again shortly")
	}
	if refused.status == http.StatusTooManyRequests {
		x.w.Header().Set("Retry-After", "1")
	}
	request := &mcpwire.Message{}
	if x.message != nil && refused.said.Code != jsonrpc.CodeInvalidRequest {
		request = x.Message
	}
	x.w.Header().Set("Content-Type", "application/json")
	x.w.WriteHeader(refused.status)
	_, _ = x.w.Write(request.Respond(&commonv1.Reply{Error: rawjson.Marshal(refused.said)}))
}
