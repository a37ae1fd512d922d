package endpoint

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/sallyport-mcp/sallyport/pkg/mcpreply"
	"github.com/sallyport-mcp/sallyport/pkg/mtls"
	"github.com/sallyport-mcp/sallyport/pkg/rpc"
	"github.com/sallyport-mcp/sallyport/pkg/serverdef"
	"github.com/sallyport-mcp/sallyport/pkg/terms"
	"github.com/sallyport-mcp/sallyport/services/gateway/internal/owners"
	"github.com/sallyport-mcp/sallyport/services/gateway/internal/pipeline"
	"github.com/sallyport-mcp/sallyport/services/gateway/internal/snapshot"
	"github.com/sallyport-mcp/sallyport/services/internal/mcpwire"
)

// forward has another replica answer a request for what that one holds.
func (e *Endpoint) forward(ctx context.Context, x *exchange) (forwarded bool, _ error) {
	if e.Owners == nil || mtls.PeerName(x.r.TLS) == rpc.GatewayName {
		return false, nil
	}
	key, held := e.needs(ctx, x)
	if !held {
		return false, nil
	}
	return e.forwardTo(ctx, x, key)
}

func (e *Endpoint) forwardTo(ctx context.Context, x *exchange, key owners.Key) (forwarded bool, _ error) {
	forwarded, err := e.Owners.Forward(x.w, x.r.WithContext(ctx), x.Raw, key)
	mediaType := x.w.Header().Get("Content-Type")
	switch {
	case err == nil:
		return forwarded, nil
	case !forwarded:
		slog.ErrorContext(ctx, "finding a request's replica failed", "error", err)
		return false, refuse(http.StatusServiceUnavailable,
			"Sallyport cannot find the replica that holds this session or server, and nothing ran; try again shortly")
	case x.IsRequest():
		answer := x.Respond(mcpreply.ProtocolError(jsonrpc.CodeInternalError, err.Error()))
		if strings.HasPrefix(mediaType, eventsType) {
			answer = fmt.Appendf(nil, "\n\nevent: message\ndata: %s\n\n", answer)
		} else {
			x.w.Header().Set("Content-Type", jsonType)
		}
		_, _ = x.w.Write(answer) // there is nobody left to tell
	case mediaType == "":
		return false, refuse(http.StatusBadGateway, "%s", err)
	}
	return true, nil
}

// needs returns what a request needs that only one replica can hold, if anything.
func (e *Endpoint) needs(ctx context.Context, x *exchange) (key owners.Key, held bool) {
	token, resumes := x.caller.TokenId, x.Subject() == terms.ResumeTool
	handle := x.Params.String("requestState")
	if handle == "" && resumes {
		handle = x.Params.Object("arguments").String("approval_ref")
	}
	switch {
	case !x.stateless():
		return owners.Token(token), x.session == nil
	case pipeline.IsHandle(handle):
		return owners.Handle(token, handle), true
	case x.Method == "server/discover" || x.Method == "tools/list":
		return key, false
	case x.Method != mcpwire.CallTool || resumes:
		return owners.Token(token), true
	}
	query := snapshot.Query{Credential: x.origin.Credential, Server: x.origin.Scope, Name: x.Subject(), AsTool: true}
	seen, err := e.Pipeline.Snapshots.Load(ctx, query)
	x.anyReplica = err == nil && !serverdef.Kept(seen.Server.GetDefinition())
	return owners.Token(token), !x.anyReplica
}
