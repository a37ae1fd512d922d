package endpoint

import (
	"context"
	"errors"
	"net/http"
	"strings"

	"connectrpc.com/connect/v2"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"google.golang.org/protobuf/encoding/protojson"

	commonv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/common/v1"
	"github.com/sallyport-mcp/sallyport/pkg/exposed"
	"github.com/sallyport-mcp/sallyport/pkg/mcpreply"
	"github.com/sallyport-mcp/sallyport/pkg/rpc"
	"github.com/sallyport-mcp/sallyport/pkg/terms"
	"github.com/sallyport-mcp/sallyport/services/gateway/internal/pipeline"
	"github.com/sallyport-mcp/sallyport/services/internal/callpaths"
	"github.com/sallyport-mcp/sallyport/services/internal/conversation"
	"github.com/sallyport-mcp/sallyport/services/internal/mcpwire"
)

// approvalRefKey is the member of a call's _meta by which a program names the ticket that it is retrying.
const approvalRefKey = "sallyport/approval_ref"

// callHandler returns an error only if the token turns out not to stand.
type callHandler func(*Endpoint, context.Context, *exchange, mcpwire.Connection) (*commonv1.Reply, error)

// calls holds the methods that can reach the pipeline.
var calls = map[string]callHandler{
	mcpwire.CallTool:        (*Endpoint).callTool,
	exposed.ReadResource:    (*Endpoint).readResource,
	exposed.GetPrompt:       (*Endpoint).getPrompt,
	mcpwire.Complete:        (*Endpoint).complete,
	exposed.Listen:          (*Endpoint).listen,
	"resources/subscribe":   (*Endpoint).subscribeSession,
	"resources/unsubscribe": (*Endpoint).unsubscribeSession,
}

func (e *Endpoint) serveCall(ctx context.Context, x *exchange) error {
	if err := x.checkTransport(); err != nil {
		return err
	}
	if err := x.nameConversation(); err != nil {
		return err
	}
	var declared *mcpwire.Session
	if x.session != nil {
		// In the earlier revisions a connection that breaks cancels nothing. Only a notification does.
		var done func()
		ctx, done = x.session.Begin(context.WithoutCancel(ctx), x.Message)
		defer done()
		declared = &x.session.Session
	}
	keepAlive := callKeepAlive
	if x.Method == exposed.Listen {
		keepAlive = streamKeepAlive
	}
	out := x.newResponse(keepAlive)
	defer out.close()
	x.origin.Client = x.Client(declared, out)

	reply, err := calls[x.Method](e, ctx, x, out)
	if errors.Is(context.Cause(ctx), mcpwire.ErrCancelled) && out.takesEvents {
		// The stream ends with no response, which some clients would take for a broken connection.
		out.showLife()
		return nil
	}
	if err != nil && out.withdraw() {
		return err
	}
	if err != nil {
		reply = pipeline.Refusal(ctx, err)
	}
	if x.Method != mcpwire.CallTool {
		reply = mcpreply.AsError(reply)
	}
	x.noteError(reply)
	out.reply(x.statusOf(reply), x.Respond(x.InEra(reply)))
	return nil
}

// nameConversation takes the name from the header or, from a broker, from the message.
func (x *exchange) nameConversation() error {
	given := strings.Join(x.r.Header.Values(conversation.Header), ", ")
	if x.caller.Broker != "" {
		given, x.origin.OldBroker = x.Meta.String(conversation.MetaKey), x.Meta[conversation.MetaKey] == nil
	}
	if err := conversation.CheckName(given); err != nil {
		return refuse(http.StatusBadRequest, "the header %s cannot be used: %s", conversation.Header, err)
	}
	x.origin.Conversation = conversation.Name(x.caller, given)
	return nil
}

func (e *Endpoint) callTool(ctx context.Context, x *exchange, _ mcpwire.Connection) (*commonv1.Reply, error) {
	name, arguments := x.Subject(), x.Params["arguments"]
	if jsontext.Value(x.Params["name"]).Kind() != '"' {
		return invalidParams("a call needs the name of a tool"), nil
	}
	if tool, ok := builtinFor(x.caller, name); ok {
		return e.callBuiltin(ctx, tool, x.origin, arguments, x.malformed), nil
	}
	call := pipeline.Request{
		Origin: x.origin, Server: x.origin.Scope, Name: name, Arguments: arguments, Malformed: x.malformed,
		AsTool: true, ApprovalRef: x.Meta.String(approvalRefKey), AnyReplica: x.anyReplica,
	}
	if found := x.Meta[callpaths.MetaKey]; found != nil && x.caller.Broker != "" {
		call.Paths = &commonv1.Paths{}
		if (protojson.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(found, call.Paths) != nil {
			return invalidParams("the broker's list of paths cannot be read"), nil //nolint:nilerr // the fault is the reply
		}
	}
	if x.stateless() && x.r.Header.Get(terms.RelayHeader) == "" {
		call.Header = x.r.Header
	}
	return e.Pipeline.Call(ctx, call)
}

func invalidParams(message string) *commonv1.Reply {
	return mcpreply.ProtocolError(jsonrpc.CodeInvalidParams, message)
}

// serviceError answers a request that needed a service which refused or failed.
func serviceError(err error) *commonv1.Reply {
	if connect.CodeOf(err) == connect.CodeInvalidArgument {
		return invalidParams(rpc.Message(err))
	}
	return mcpreply.ProtocolError(jsonrpc.CodeInternalError, "a service of Sallyport is unavailable; try again shortly")
}
