package upstream

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	commonv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/common/v1"
	registryv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/registry/v1"
	"github.com/sallyport-mcp/sallyport/pkg/exposed"
	"github.com/sallyport-mcp/sallyport/pkg/mcpheader"
	"github.com/sallyport-mcp/sallyport/pkg/period"
	"github.com/sallyport-mcp/sallyport/pkg/rawjson"
	"github.com/sallyport-mcp/sallyport/pkg/serverdef"
	"github.com/sallyport-mcp/sallyport/pkg/telemetry"
)

// maxRounds bounds how often a stateless server can send one call back for more input.
const maxRounds = 100

// Caller is where a server's notices and questions go during a call.
type Caller interface {
	Notice(*commonv1.Message)
	// Ask returns a reply under each question's key.
	Ask(ctx context.Context, questions map[string]*commonv1.Message) (map[string]*commonv1.Reply, error)
}

// Call is a call to a tool or, if Listing names a method, a request for a list.
type Call struct {
	Tool      *registryv1.Tool
	Listing   string
	Arguments []byte
	Client    *commonv1.Client
	Caller    Caller
	// SendBy, if set, is when the leave to send it ends.
	SendBy time.Time
}

// running is a call in flight.
type running struct {
	Call
	// ctx ends with the call, and needed is the caller's own context.
	ctx, needed context.Context
	abort       context.CancelCauseFunc
	clock       *clock
	// token is its progress token with the server.
	token string
	// filter is set if the call listens for changes.
	filter *mcp.NotificationSubscriptions
}

func (c Call) request(definition *registryv1.Server) (string, rawjson.Object, error) {
	if c.Listing == "" {
		method, params := exposed.Request(c.Tool.GetName(), c.Arguments)
		return method, params, nil
	}
	params, _ := rawjson.ParseObject(c.Arguments) // without params, a list starts at its first page
	switch {
	case c.Listing == exposed.Listen:
		return c.Listing, rawjson.Object{}.Set("notifications", mcp.NotificationSubscriptions{
			ToolsListChanged:     true,
			PromptsListChanged:   slices.Contains(definition.Expose, exposed.Prompts),
			ResourcesListChanged: slices.Contains(definition.Expose, exposed.Resources),
		}), nil
	case !slices.Contains(definition.Expose, exposed.Lists[c.Listing]):
		return "", nil, errors.New("that is not a list which the server exposes")
	case params["cursor"] != nil:
		return c.Listing, rawjson.Object{"cursor": params["cursor"]}, nil
	}
	return c.Listing, rawjson.Object{}, nil
}

// Do sends a call and returns its reply. Unless the error is an Unsent, the server may have acted on it.
// A large reply keeps its Room until ctx ends.
func (l *Link) Do(ctx context.Context, call Call) (reply *commonv1.Reply, err error) {
	method, params, err := call.request(l.Definition)
	if err != nil {
		return nil, Unsent{err}
	}
	r := &running{Call: call, needed: ctx, token: rand.Text()}
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	r.ctx, r.abort = ctx, abort
	timeout := serverdef.Timeout(l.Definition)
	r.clock = newClock(timeout, func() {
		abort(timedOut{Exceeded(fmt.Sprintf("the server did not answer within its timeout of %s", period.Format(timeout)))})
	})
	defer r.clock.pause() // for good
	if method == exposed.Listen {
		_ = json.Unmarshal(params["notifications"], &r.filter) // it was marshalled just above
	}
	defer l.audience.join(r)()

	// A server that has forgotten its session turns the request away unread, which is the one case where it is sent again.
	var session *Session
	for range 2 {
		session, err = l.readyFor(r.ctx, r.clock, call.Tool)
		if err != nil {
			err = Unsent{err}
			break
		}
		if !call.SendBy.IsZero() && time.Now().After(call.SendBy) {
			return nil, Unsent{Exceeded("the server was not ready soon after the call was allowed")}
		}
		if r.filter != nil {
			reply, err = l.listen(session, r, params)
		} else {
			reply, err = l.send(session, r, method, params)
		}
		if !errors.Is(err, errForgotten) {
			break
		}
	}
	if err == nil || ctx.Err() == nil {
		return reply, err
	}
	cause := context.Cause(ctx)
	if _, late := errors.AsType[timedOut](cause); late && session != nil && l.stopAfterTimeout(session) && l.Kept {
		cause = Plain{fmt.Errorf("%w, and answers nothing else, so it was stopped and its state is gone; the next call starts it afresh", cause)}
	}
	return nil, errors.Join(cause, err)
}

// timedOut is the error of a call that ran out of time.
type timedOut struct{ error }

func (t timedOut) Unwrap() error { return t.error }

// probeAfterTimeout is how long a kept server that let a call time out has to show that it still works.
const probeAfterTimeout = 2 * time.Second

// stopAfterTimeout ends a session unless it is kept and still answers, and reports whether it did.
// It asks for the list of tools, because a ping may be answered apart from whatever does the work.
func (l *Link) stopAfterTimeout(session *Session) bool {
	if l.Kept {
		ctx, cancel := context.WithTimeout(context.Background(), probeAfterTimeout)
		defer cancel()
		if _, err := session.Request(ctx, "tools/list", rawjson.Object{}); err == nil {
			return false
		}
	}
	session.Close()
	return true
}

// send makes a request, and in the stateless revision repeats it with each round of input that the server asks for.
// Of _meta it sends only the trace context, a progress token and a log level.
func (l *Link) send(session *Session, r *running, method string, params rawjson.Object) (*commonv1.Reply, error) {
	ctx, meta := r.ctx, rawjson.Object{}
	out := outgoing{method: method, params: params, header: http.Header{}, needed: r.needed, abort: r.abort}
	if telemetry.Exporting() {
		for key, value := range telemetry.Carry(ctx) {
			meta.Set(key, value)
		}
	}
	if r.Client.GetProgress() {
		meta.Set("progressToken", r.token)
	}
	if session.stateless() {
		out.header = mcpheader.For(r.Tool.GetDefinition(), r.Arguments)
		if name := cmp.Or(params.String("name"), params.String("uri")); name != "" {
			out.header.Set("Mcp-Name", mcpheader.Encode(name))
		}
		meta.Set(mcp.MetaKeyClientCapabilities, capabilities(l.expose(), r.Client))
		if level := r.Client.GetLogLevel(); level != "" {
			meta.Set(mcp.MetaKeyLogLevel, level)
		}
	} else {
		session.setLevel(ctx, r.Client.GetLogLevel())
	}
	if len(meta) > 0 {
		params.Set("_meta", meta)
	}
	for round := range maxRounds {
		reply, err := session.request(ctx, out)
		if unsent, ok := errors.AsType[Unsent](err); ok && round > 0 {
			return nil, unsent.error
		}
		// Some servers say in an ordinary error that they have forgotten the session. A look before the next call finds out.
		if session.remote != nil && bytes.Contains(bytes.ToLower(reply.GetError()), []byte("session")) {
			l.stale.Store(true)
		}
		if !bytes.Contains(reply.GetResult(), []byte("input_required")) {
			return reply, err
		}
		result, _ := rawjson.ParseObject(reply.Result) // a result is an object
		if result.String("resultType") != "input_required" {
			return reply, nil
		}
		if err := l.supply(r, result, params); err != nil {
			return nil, err
		}
	}
	return nil, Exceeded(fmt.Sprintf("the server went over the limit of %d rounds of questions", maxRounds))
}

// supply gets the input that a result asks for, and puts it into the params of the next round.
func (l *Link) supply(r *running, result, params rawjson.Object) error {
	delete(params, "inputResponses")
	delete(params, "requestState")
	if result["requestState"] != nil {
		params["requestState"] = result["requestState"]
	}
	requests, questions := result.Object("inputRequests"), map[string]*commonv1.Message{}
	if len(requests) > maxQuestions {
		return errTooManyQuestions
	}
	for key := range requests {
		request := requests.Object(key)
		questions[key] = &commonv1.Message{Method: request.String("method"), Params: request["params"]}
		if !exposed.MayAsk(l.Definition.Expose, questions[key].Method) {
			return Exceeded("the server asked the client for something that its definition does not list under expose")
		}
	}
	if len(questions) == 0 {
		// The server is busy, and wants only to be asked again.
		select {
		case <-time.After(250 * time.Millisecond):
		case <-r.ctx.Done():
		}
		return nil
	}
	defer r.clock.pause()()
	replies, err := r.Caller.Ask(r.ctx, questions)
	if err != nil {
		return err
	}
	responses := rawjson.Object{}
	for key := range questions {
		responses[key] = replies[key].GetResult()
		if responses[key] == nil {
			return Exceeded("the server needs input that the client did not give")
		}
	}
	params.Set("inputResponses", responses)
	return nil
}
