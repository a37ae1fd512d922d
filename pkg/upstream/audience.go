package upstream

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	commonv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/common/v1"
	"github.com/sallyport-mcp/sallyport/pkg/exposed"
	"github.com/sallyport-mcp/sallyport/pkg/rawjson"
)

// maxQuestions bounds what one server can have asked and unanswered.
const maxQuestions = 32

var errTooManyQuestions = Exceeded(fmt.Sprintf("the server went over the limit of %d questions at once", maxQuestions))

// audience is the calls in flight on a link, oldest first. Outside the stateless revision a server's messages
// do not say which call they belong to, but all of a link's calls have the same person behind them.
type audience struct {
	mu    sync.Mutex
	calls []*running
	// asking holds the way to withdraw each open question, by its id.
	asking map[jsonrpc.ID]context.CancelFunc
}

func (a *audience) join(r *running) (leave func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.calls = append(a.calls, r)
	return func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.calls = slices.DeleteFunc(a.calls, func(other *running) bool { return other == r })
	}
}

func (a *audience) where(fits func(*running) bool) []*running {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(a.calls), func(r *running) bool { return r.ctx.Err() != nil || !fits(r) })
}

func (r *running) working() bool { return r.filter == nil }

// receive takes what a server sends of its own accord. Notices keep their order, so it runs on the reading goroutine.
func (l *Link) receive(session *Session, request *jsonrpc.Request) {
	if request.IsCall() {
		l.question(session, request)
		return
	}
	params, _ := rawjson.ParseObject(request.Params) // many notifications have none
	var recipients []*running
	switch request.Method {
	case "notifications/cancelled":
		var raw any
		_ = json.Unmarshal(params["requestId"], &raw) // an unknown id withdraws nothing
		id, _ := jsonrpc.MakeID(raw)
		l.audience.withdraw(id)
	case "notifications/progress":
		recipients = l.audience.where(func(r *running) bool { return r.token == params.String("progressToken") })
	case "notifications/message", "notifications/elicitation/complete":
		recipients = l.audience.where((*running).working)
		recipients = recipients[max(0, len(recipients)-1):]
	default:
		if request.Method == "notifications/tools/list_changed" {
			l.toolsChanged()
		}
		recipients = l.audience.where(func(r *running) bool { return r.listensFor(request.Method, params) })
	}
	if len(recipients) == 0 && l.Owner != nil {
		l.Owner.Notice(&commonv1.Message{Method: request.Method, Params: request.Params})
	}
	for _, r := range recipients {
		r.Caller.Notice(&commonv1.Message{Method: request.Method, Params: request.Params})
	}
}

// question answers a request in the style of the earlier revisions.
func (l *Link) question(session *Session, request *jsonrpc.Request) {
	if !exposed.MayAsk(l.Definition.Expose, request.Method) {
		session.decline(request)
		return
	}
	ctx, ok := l.audience.open(request.ID)
	if !ok {
		session.respond(request.ID, errorReply(errTooManyQuestions))
		return
	}
	go func() {
		defer l.audience.withdraw(request.ID)
		if reply := l.ask(ctx, &commonv1.Message{Method: request.Method, Params: request.Params}); ctx.Err() == nil {
			session.respond(request.ID, reply)
		}
	}()
}

func (a *audience) open(id jsonrpc.ID) (context.Context, bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if len(a.asking) >= maxQuestions || a.asking[id] != nil {
		return nil, false
	}
	if a.asking == nil {
		a.asking = map[jsonrpc.ID]context.CancelFunc{}
	}
	ctx, cancel := context.WithCancel(context.Background())
	a.asking[id] = cancel
	return ctx, true
}

func (a *audience) withdraw(id jsonrpc.ID) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if cancel := a.asking[id]; cancel != nil {
		cancel()
		delete(a.asking, id)
	}
}

// ask puts a question through the newest call, and through the next if that one ends first.
// Any of them could be the one that waits for the answer, so every clock stands still.
func (a *audience) ask(ctx context.Context, question *commonv1.Message) *commonv1.Reply {
	calls := a.where((*running).working)
	for _, r := range calls {
		defer r.clock.pause()()
	}
	for _, r := range slices.Backward(calls) {
		during, cancel := context.WithCancel(r.ctx)
		stop := context.AfterFunc(ctx, cancel)
		replies, err := r.Caller.Ask(during, map[string]*commonv1.Message{"question": question})
		stop()
		cancel()
		if reply := replies["question"]; err == nil && reply != nil {
			return reply
		}
	}
	return errorReply(errors.New("there is no call in progress whose client could be asked"))
}

func errorReply(err error) *commonv1.Reply {
	return &commonv1.Reply{Error: rawjson.Marshal(jsonrpc.Error{Code: jsonrpc.CodeInternalError, Message: err.Error()})}
}
