package proxy

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/trace"
	"google.golang.org/protobuf/proto"

	cav1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/ca/v1"
	commonv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/common/v1"
	proxyv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/proxy/v1"
	"github.com/sallyport-mcp/sallyport/gen/go/sallyport/proxy/v1/proxyv1connect"
	registryv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/registry/v1"
	"github.com/sallyport-mcp/sallyport/pkg/rounds"
	"github.com/sallyport-mcp/sallyport/pkg/telemetry"
	"github.com/sallyport-mcp/sallyport/pkg/workers"
	"github.com/sallyport-mcp/sallyport/services/internal/coalesce"
	"github.com/sallyport-mcp/sallyport/services/internal/tuning"
	"github.com/sallyport-mcp/sallyport/services/proxy/internal/check"
)

// Relay serves the calls of one stream. They share one sandbox or upstream session, which ends with the stream.
func (s *Service) Relay(ctx context.Context, stream proxyv1connect.ProxyServiceRelayServerStream) error {
	ctx, cancel := context.WithCancel(ctx)
	r := &relay{service: s, stream: stream, life: ctx, cancels: map[string]context.CancelFunc{}}
	r.writer.Write = r.write
	defer func() {
		cancel()
		r.calls.Wait()
		if r.server != nil {
			r.server.close()
		}
		r.sending.Lock()
		defer r.sending.Unlock()
		r.closed = true
	}()
	defer context.AfterFunc(s.config.Serving, func() { r.send(&proxyv1.RelayResponse{Message: &proxyv1.RelayResponse_Draining{Draining: true}}) })()
	for {
		req, err := stream.Receive()
		if err != nil {
			return nil //nolint:nilerr // however the stream ends, there is nobody left to tell
		}
		r.take(req)
		for _, next := range req.More {
			r.take(next)
		}
	}
}

func (r *relay) take(req *proxyv1.RelayRequest) {
	if req.ReadsMore {
		r.coalesces.Store(true)
	}
	switch message := req.Message.(type) {
	case *proxyv1.RelayRequest_Call:
		r.start(req.CallId, message.Call)
	case *proxyv1.RelayRequest_Spare:
		r.startSpare(message.Spare)
	case *proxyv1.RelayRequest_Answers:
		r.rounds.Answer(message.Answers.Round, message.Answers.Replies)
	case *proxyv1.RelayRequest_Compared:
		r.comparisons.Answer(message.Compared.Round, message.Compared.Verdict)
	case *proxyv1.RelayRequest_Cancel:
		r.finish(req.CallId)
	}
}

type relay struct {
	service *Service
	life    context.Context
	calls   sync.WaitGroup
	rounds  rounds.Table[map[string]*commonv1.Reply]

	comparisons rounds.Table[*registryv1.ToolVerdict]

	// running counts the calls, and coalesces is set if the gateway reads replies that share a write.
	running   atomic.Int32
	coalesces atomic.Bool
	writer    coalesce.Writer[*proxyv1.RelayResponse]

	sending sync.Mutex
	stream  proxyv1connect.ProxyServiceRelayServerStream
	closed  bool

	mu      sync.Mutex
	cancels map[string]context.CancelFunc
	// principal is that of the first call that is admitted.
	principal *cav1.Principal

	// server is set by the first message that has a target. Only the goroutine that receives sets it.
	server *server
}

func (r *relay) aim(tenant string, target *proxyv1.Target) {
	if r.server == nil && target.GetDefinition() != nil {
		r.server = &server{relay: r, tenant: tenant, target: target, digest: tuning.Digest(target.Definition, target.GrantedTuning)}
	}
}

func (r *relay) startSpare(wanted *proxyv1.Spare) {
	if r.server == nil && wanted.Target.GetDefinition().GetSpare() {
		r.aim(wanted.Tenant, wanted.Target)
		r.server.startAhead(r.life)
	}
}

func (r *relay) start(id string, call *proxyv1.Call) {
	r.aim(call.Principal.GetTenant(), call.Target)
	server := r.server
	ctx, cancel := context.WithCancel(telemetry.Resume(r.life, call.Trace))
	r.mu.Lock()
	r.cancels[id] = cancel
	r.mu.Unlock()
	r.calls.Add(1)
	r.running.Add(1)
	workers.Go(func() {
		defer r.calls.Done()
		defer r.running.Add(-1)
		defer r.finish(id)
		res := &proxyv1.RelayResponse{CallId: id}
		reply, failure := r.run(ctx, server, id, call)
		if failure != nil {
			res.Message = &proxyv1.RelayResponse_Failure{Failure: failure}
		} else {
			res.Message = &proxyv1.RelayResponse_Reply{Reply: reply}
		}
		r.send(res)
	})
}

func (r *relay) finish(id string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if cancel := r.cancels[id]; cancel != nil {
		cancel()
		delete(r.cancels, id)
	}
}

// In bytes, a small reply may share a write with others, and the gateway is told of a large one beforehand.
const (
	smallMessage = 4 << 10
	largeMessage = 256 << 10
)

// send returns once the message has been written.
func (r *relay) send(res *proxyv1.RelayResponse) {
	small := res.GetReply() != nil && replySize(res) <= smallMessage
	if small && r.coalesces.Load() {
		r.writer.Send(res, r.running.Load() > 1)
	} else {
		r.writer.SendAlone(res)
	}
}

func replySize(res *proxyv1.RelayResponse) int {
	return len(res.GetReply().GetResult()) + len(res.GetReply().GetError())
}

// write leaves a broken stream to the loop that receives.
func (r *relay) write(messages []*proxyv1.RelayResponse) {
	r.sending.Lock()
	defer r.sending.Unlock()
	if r.closed {
		return
	}
	first := messages[0]
	first.More = messages[1:]
	if size := replySize(first); size > largeMessage {
		_ = r.stream.Send(&proxyv1.RelayResponse{Message: &proxyv1.RelayResponse_Large{Large: int64(size)}})
	}
	_ = r.stream.Send(first)
}

func (r *relay) run(ctx context.Context, server *server, id string, call *proxyv1.Call) (*commonv1.Reply, *proxyv1.Failure) {
	ctx, span := telemetry.ExportedSpan(ctx, "proxy.call", trace.WithSpanKind(trace.SpanKindClient))
	defer span.End()
	if err := r.admit(server, call); err != nil {
		slog.WarnContext(ctx, "a call failed the proxy's check", "call", id, "error", err)
		return nil, &proxyv1.Failure{Unsent: true, Reason: "the proxy refused the call: " + err.Error()}
	}
	return server.run(ctx, call, caller{r, id})
}

var errOtherStream = errors.New("this stream belongs to another caller or server")

// admit checks a call, and that it belongs on this stream.
func (r *relay) admit(server *server, call *proxyv1.Call) error {
	switch {
	case server == nil || call.Principal == nil:
		return errors.New("the call names no server or no tenant")
	case call.Principal.Tenant != server.tenant, call.Target != nil && call.Target != server.target && !proto.Equal(call.Target, server.target):
		return errOtherStream
	}
	if call.Listing == "" {
		aimedAt := check.Server{Name: server.target.Definition.Name, DefinitionDigest: server.digest}
		if err := r.service.checker.Check(call, aimedAt, time.Now()); err != nil {
			return err
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case r.principal == nil:
		r.principal = call.Principal
	case !proto.Equal(r.principal, call.Principal):
		return errOtherStream
	case server.target.Definition.Spare && !call.Kept:
		return errors.New("a spare serves one call")
	}
	return nil
}

// compare implements upstream.Compare.
func (r *relay) compare(ctx context.Context, report *registryv1.ToolReport) (*registryv1.ToolVerdict, error) {
	verdict, err := r.comparisons.Ask(ctx, func(round int64) {
		r.send(&proxyv1.RelayResponse{Message: &proxyv1.RelayResponse_Comparison{Comparison: &proxyv1.Comparison{Round: round, Report: report}}})
	})
	if err == nil && verdict == nil {
		return nil, errors.New("the gateway could not ask the registry")
	}
	return verdict, err
}

// caller passes what a server says during a call up the stream.
type caller struct {
	relay *relay
	id    string
}

func (c caller) Notice(notice *commonv1.Message) {
	c.relay.send(&proxyv1.RelayResponse{CallId: c.id, Message: &proxyv1.RelayResponse_Notice{Notice: notice}})
}

func (c caller) Ask(ctx context.Context, questions map[string]*commonv1.Message) (map[string]*commonv1.Reply, error) {
	return c.relay.rounds.Ask(ctx, func(round int64) {
		c.relay.send(&proxyv1.RelayResponse{CallId: c.id, Message: &proxyv1.RelayResponse_Questions{Questions: &proxyv1.Questions{Round: round, Asked: questions}}})
	})
}
