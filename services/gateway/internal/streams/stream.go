package streams

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/trace"
	"google.golang.org/protobuf/proto"

	cav1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/ca/v1"
	proxyv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/proxy/v1"
	"github.com/sallyport-mcp/sallyport/gen/go/sallyport/proxy/v1/proxyv1connect"
	registryv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/registry/v1"
	"github.com/sallyport-mcp/sallyport/pkg/rpc"
	"github.com/sallyport-mcp/sallyport/pkg/serverdef"
	"github.com/sallyport-mcp/sallyport/pkg/upstream"
	"github.com/sallyport-mcp/sallyport/pkg/workers"
	"github.com/sallyport-mcp/sallyport/services/internal/budget"
	"github.com/sallyport-mcp/sallyport/services/internal/coalesce"
	"github.com/sallyport-mcp/sallyport/services/internal/flight"
	"github.com/sallyport-mcp/sallyport/services/internal/words"
)

// roomTimeout is how long a large result waits for the gateway to have memory for it.
const roomTimeout = 2 * time.Minute

// stream is one Relay stream, and so one sandbox or upstream session.
type stream struct {
	pool   *Pool
	server *registryv1.PinnedServer
	// principal is that of the call which opened it, and target is that of every call on it.
	principal *cav1.Principal
	target    *proxyv1.Target
	// served is the latest call's copy of target, which is likely to share its definition with the next. The pool's lock guards it.
	served *proxyv1.Target

	// life ends when the stream is closed or breaks, with a cause that is then each open call's failure.
	life context.Context
	end  context.CancelCauseFunc
	// current ends when the stream is to take no more calls.
	current context.Context
	retire  context.CancelFunc
	// unpaused ends when a pause covers the stream's calls.
	unpaused context.Context

	writer  coalesce.Writer[*outgoing]
	running atomic.Int32

	sending sync.Mutex
	// wire is nil until the first message.
	wire *proxyv1connect.ProxyServiceRelayClientStream

	calls sync.Map // of *exchange, by the call's id
}

// exchange is one call on a stream.
type exchange struct {
	// running ends with the call, and needed once its reply has been written.
	running, needed context.Context
	caller          upstream.Caller
	ended           chan flight.Outcome
}

var (
	errUnreached = errors.New("Sallyport's proxy service is unavailable") //nolint:staticcheck // it is a name
	errBroken    = errors.New("the connection to the proxy failed")
	errNoRoom    = errors.New("the gateway stayed at its limit of memory for large results")
)

func (p *Pool) newStream(ctx context.Context, call Call) *stream {
	s := &stream{pool: p, server: call.Server, principal: call.Sent.Principal, target: call.Target, served: call.Target}
	s.writer.Write = s.write
	// A stream may last long, so of its first request it keeps only the caller and the trace.
	own := trace.ContextWithSpanContext(rpc.WithCaller(context.Background(), rpc.Caller(ctx)), trace.SpanContextFromContext(ctx))
	s.life, s.end = context.WithCancelCause(own)
	unpaused, halt := context.WithCancel(context.Background())
	s.unpaused = unpaused
	s.current, s.retire = context.WithCancel(s.life)
	p.pauses.Notify(s.life, call.Server.Definition.Name, func() {
		halt()
		s.retire()
	})
	stop := context.AfterFunc(p.serving, s.retire)
	context.AfterFunc(s.current, func() { stop() })
	return s
}

func (s *stream) close() { s.end(errBroken) }

// serves reports whether the stream can take a call: its definition, its pin, its person and its secrets' values are the call's.
// If so, it keeps the call's target for the next comparison.
func (s *stream) serves(call Call) bool {
	if s.current.Err() != nil || !sameTarget(s.served, call.Target) {
		return false
	}
	s.served = call.Target
	return true
}

func sameTarget(a, b *proxyv1.Target) bool {
	// Calls on one cached snapshot share its definition, which saves comparing that.
	return a.ProtocolVersion == b.ProtocolVersion && a.Apps == b.Apps && a.ToolsDigest == b.ToolsDigest && a.PersonId == b.PersonId &&
		maps.EqualFunc(a.Secrets, b.Secrets, bytes.Equal) &&
		(a.Definition == b.Definition || sameButForTags(a.Definition, b.Definition) && proto.Equal(a.GrantedTuning, b.GrantedTuning))
}

// sameButForTags leaves out who may list a server, which does not bear on one that is running.
func sameButForTags(a, b *registryv1.Server) bool {
	if !slices.Equal(a.Tags, b.Tags) {
		b = proto.CloneOf(b)
		b.Tags = a.Tags
	}
	return proto.Equal(a, b)
}

// startAhead has the proxy start the sandbox, unless a call has come first.
func (s *stream) startAhead() {
	spare := &proxyv1.Spare{Tenant: s.principal.Tenant, Target: s.target}
	s.send(&proxyv1.RelayRequest{Message: &proxyv1.RelayRequest_Spare{Spare: spare}})
}

// do sends a call, once, and waits for its end. The proxy keeps the time, because only it knows when the clock stands still.
func (s *stream) do(ctx context.Context, call Call) flight.Outcome {
	running, done := context.WithCancel(ctx)
	defer done()
	x := &exchange{running: running, needed: ctx, caller: call.Caller, ended: make(chan flight.Outcome, 1)}
	s.calls.Store(call.ID, x)
	defer s.calls.Delete(call.ID)
	s.running.Add(1)
	defer s.running.Add(-1)

	if !s.send(&proxyv1.RelayRequest{CallId: call.ID, Message: &proxyv1.RelayRequest_Call{Call: call.Sent}}) {
		return failed(errUnreached)
	}
	select {
	case outcome := <-x.ended:
		return outcome
	case <-ctx.Done():
		s.cancel(call.ID, x)
		return flight.Outcome{Failure: words.CancelledByCaller()}
	case <-s.unpaused.Done():
		s.cancel(call.ID, x)
		return flight.Outcome{Failure: words.CancelledByPause()}
	case <-s.life.Done():
		if len(x.ended) > 0 {
			return <-x.ended
		}
		return failed(context.Cause(s.life))
	}
}

// cancel gives the proxy a moment to tell the server, before the end of the stream kills that.
func (s *stream) cancel(id string, x *exchange) {
	s.send(&proxyv1.RelayRequest{CallId: id, Message: &proxyv1.RelayRequest_Cancel{Cancel: &proxyv1.Cancel{}}})
	select {
	case <-x.ended:
	case <-s.life.Done():
	case <-time.After(time.Second):
	}
}

func failed(cause error) flight.Outcome {
	return flight.Outcome{Failure: &proxyv1.Failure{Reason: cause.Error(), Unsent: errors.Is(cause, errUnreached)}}
}

// smallCall is the size, in bytes, up to which a call may share a write with others.
const smallCall = 16 << 10

// send returns false only if the message certainly did not leave.
func (s *stream) send(req *proxyv1.RelayRequest) (mayHaveLeft bool) {
	out := &outgoing{RelayRequest: req}
	if call := req.GetCall(); call != nil && len(call.Arguments) <= smallCall {
		s.writer.Send(out, s.running.Load() > 1)
	} else {
		s.writer.SendAlone(out)
	}
	return out.mayHaveLeft
}

type outgoing struct {
	*proxyv1.RelayRequest
	mayHaveLeft bool
}

// write opens the stream at its first message, which alone carries the target.
func (s *stream) write(messages []*outgoing) {
	s.sending.Lock()
	defer s.sending.Unlock()
	first, opening := messages[0].RelayRequest, s.wire == nil
	if s.life.Err() != nil || !opening && first.GetSpare() != nil {
		return
	}
	if opening {
		wire, err := s.pool.peers.Proxy.Relay(s.life)
		if err != nil {
			s.end(errUnreached)
			return
		}
		s.wire, first.ReadsMore = &wire, true
		defer workers.Go(s.receive)
	}
	for i, message := range messages {
		message.mayHaveLeft = true
		if i > 0 {
			first.More = append(first.More, message.RelayRequest)
		}
	}
	if call := first.GetCall(); opening && call != nil {
		call.Target = s.target
	}
	// After io.EOF, receive learns the cause.
	if err := s.wire.Send(first); err != nil && !errors.Is(err, io.EOF) {
		s.broke(err)
	}
}

func (s *stream) broke(err error) {
	if s.life.Err() == nil {
		slog.ErrorContext(s.life, "a stream to the proxy broke", "server", s.server.Definition.Name, "error", err)
	}
	if _, down := errors.AsType[rpc.Unreachable](err); down {
		s.end(errUnreached)
	}
	s.close()
}

func (s *stream) receive() {
	context.AfterFunc(s.life, func() {
		s.sending.Lock()
		defer s.sending.Unlock()
		_ = s.wire.Close()
	})
	for {
		res, memory, err := s.next()
		if err != nil {
			s.broke(err)
			return
		}
		s.hand(res, memory)
		for _, next := range res.More {
			s.hand(next, nil)
		}
		memory.Release()
	}
}

// next reads a message. If the proxy says that it is large, that waits until there is memory for it.
func (s *stream) next() (*proxyv1.RelayResponse, *budget.Lease, error) {
	res, err := s.wire.Receive()
	if res.GetLarge() == 0 {
		return res, nil, err
	}
	waiting, cancel := context.WithTimeout(s.life, roomTimeout)
	defer cancel()
	memory, err := s.pool.results.Take(waiting, s.principal.Tenant, int(res.GetLarge()))
	if err != nil {
		s.end(errNoRoom)
		return nil, nil, err
	}
	res, err = s.wire.Receive()
	if err != nil {
		memory.Release()
		return nil, nil, err
	}
	return res, memory, nil
}

// hand gives a message to its call. Notices keep their order; a question must not hold up other calls.
func (s *stream) hand(res *proxyv1.RelayResponse, memory *budget.Lease) {
	s.observe(res)
	found, ok := s.calls.Load(res.CallId)
	if !ok {
		return
	}
	x := found.(*exchange)
	switch message := res.Message.(type) {
	case *proxyv1.RelayResponse_Notice:
		x.caller.Notice(message.Notice)
	case *proxyv1.RelayResponse_Questions:
		go s.answer(res.CallId, x, message.Questions)
	case *proxyv1.RelayResponse_Reply, *proxyv1.RelayResponse_Failure:
		s.calls.Delete(res.CallId)
		memory.KeepUntil(x.needed)
		x.ended <- flight.Outcome{Reply: res.GetReply(), Failure: res.GetFailure()}
	}
}

func (s *stream) answer(id string, x *exchange, questions *proxyv1.Questions) {
	replies, _ := x.caller.Ask(x.running, questions.Asked) // after an error there are no replies, which the proxy tells the server
	if x.running.Err() == nil {
		answers := &proxyv1.Answers{Round: questions.Round, Replies: replies}
		s.send(&proxyv1.RelayRequest{CallId: id, Message: &proxyv1.RelayRequest_Answers{Answers: answers}})
	}
}

// compare answers the proxy, which sends no call to the session meanwhile. Drift is saved even if the stream ends first.
func (s *stream) compare(comparison *proxyv1.Comparison) {
	verdict, err := s.pool.peers.Compare(context.WithoutCancel(s.life), s.server, comparison.Report)
	if err != nil {
		slog.ErrorContext(s.life, "comparing a server's tools with its pin failed", "server", s.server.Definition.Name, "error", err)
	}
	compared := &proxyv1.Compared{Round: comparison.Round, Verdict: verdict}
	s.send(&proxyv1.RelayRequest{Message: &proxyv1.RelayRequest_Compared{Compared: compared}})
}

// observe saves drift, a failure to start, a recovery or a rejected token, before the call that met it is answered.
func (s *stream) observe(res *proxyv1.RelayResponse) {
	if res.GetDraining() {
		s.retire()
	}
	if comparison := res.GetComparison(); comparison != nil {
		go s.compare(comparison)
	}
	if res.GetFailure().GetTokenRejected() {
		rejected := &registryv1.RejectTokenRequest{Server: s.server.Definition.Name, Token: s.target.Secrets[serverdef.AccessToken]}
		// If this fails, the next call is turned away too, and does it.
		_, _ = s.pool.peers.Registry.RejectToken(context.WithoutCancel(s.life), rejected)
	}
	catalog, failure := res.GetDrift(), res.GetFailure().GetStartFailure()
	if failure != "" {
		s.noteStartFailure()
	} else if res.GetReply() != nil {
		s.noteReply()
	}
	if catalog == nil && failure == "" {
		return
	}
	if err := s.pool.peers.Observe(context.WithoutCancel(s.life), s.server, catalog, failure); err != nil {
		slog.ErrorContext(s.life, "saving what a server showed failed", "server", s.server.Definition.Name, "error", err)
	}
}
