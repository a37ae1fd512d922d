package rpc

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"time"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connecthttp"
	"connectrpc.com/connect/v2/connectinprocess"
	"google.golang.org/protobuf/proto"

	"github.com/sallyport-mcp/sallyport/pkg/workers"
)

type peerKey struct{}

// InProcess returns a transport to a server in this process that behaves as the wire does: messages are
// marshalled, the handler learns the peer's name, and it sees none of the caller's context values.
func InProcess(server *connect.Server, from string) connect.Transport {
	return inProcess{inner: connectinprocess.New(server, connectinprocess.WithCopyFunc(throughBytes)), server: server, from: from}
}

type inProcess struct {
	inner  connect.Transport
	server *connect.Server
	from   string
	// direct is set by Direct.
	direct *[]string
}

func (t inProcess) NewClientStream(ctx context.Context, spec connect.Spec) (connect.ClientStream, error) {
	outer, _ := connect.CallInfoForClientContext(ctx)
	ctx, info := connect.NewClientContext(context.WithValue(valueless{ctx}, peerKey{}, t.from))
	for key, values := range outer.RequestHeader().All() {
		info.RequestHeader().SetValues(key, values)
	}
	stream, err := t.inner.NewClientStream(ctx, spec)
	if err != nil {
		return nil, err
	}
	if spec.StreamType != connect.StreamTypeUnary {
		return copyingClient{stream}, nil
	}
	return &cancellable{ClientStream: stream, ctx: ctx}, nil
}

// The transport copies a message only when it is received, by when its sender may have reused it.
type (
	copyingClient struct{ connect.ClientStream }
	copyingServer struct{ connect.ServerStream }
)

func (s copyingClient) Send(message any) error {
	return s.ClientStream.Send(proto.Clone(message.(proto.Message)))
}
func (s copyingServer) Send(message any) error {
	return s.ServerStream.Send(proto.Clone(message.(proto.Message)))
}

// cancellable lets a caller leave when its context ends. Otherwise a unary handler runs on the caller's goroutine, and holds it.
type cancellable struct {
	connect.ClientStream
	ctx                 context.Context
	answered, abandoned bool
}

func (s *cancellable) Receive(message any) error {
	if s.answered {
		return s.ClientStream.Receive(message)
	}
	s.answered = true
	fresh, done := message.(proto.Message).ProtoReflect().New().Interface(), make(chan error, 1)
	workers.Go(func() { done <- s.ClientStream.Receive(fresh) })
	select {
	case err := <-done:
		proto.Merge(message.(proto.Message), fresh)
		return err
	case <-s.ctx.Done():
		s.abandoned = true
		if errors.Is(s.ctx.Err(), context.DeadlineExceeded) {
			return connect.NewError(connect.CodeDeadlineExceeded, "the service did not answer in time")
		}
		return connect.NewError(connect.CodeCanceled, "the request was cancelled")
	}
}

func (s *cancellable) Close() error {
	if s.abandoned {
		return nil
	}
	return s.ClientStream.Close()
}

// valueless keeps a context's cancellation and hides its values.
type valueless struct{ context.Context }

func (valueless) Value(any) any { return nil }

// AfterFunc lets derived contexts follow this one without a goroutine each.
func (c valueless) AfterFunc(f func()) func() bool { return context.AfterFunc(c.Context, f) }

func throughBytes(dst, src any) error {
	wire, err := proto.Marshal(src.(proto.Message))
	if err != nil {
		return err
	}
	if len(wire) > MaxMessage {
		return connect.Errorf(connect.CodeResourceExhausted, "message is larger than %d bytes", MaxMessage)
	}
	return proto.Unmarshal(wire, dst.(proto.Message))
}

// A stream that is not being read holds no more than its receive buffer. Its sender holds a buffer of the largest frame's size.
var liveness = &http.HTTP2Config{
	SendPingTimeout: 5 * time.Second, PingTimeout: 10 * time.Second,
	MaxConcurrentStreams: 10000, MaxReceiveBufferPerStream: 512 << 10, MaxReadFrameSize: 64 << 10,
}

// Handler returns a service's server as it is served over the wire.
func Handler(server *connect.Server) http.Handler {
	mux := http.NewServeMux()
	connecthttp.Mount(mux, server, connecthttp.WithReadMaxBytes(MaxMessage), connecthttp.WithCompressors())
	return mux
}

// Serve runs a handler over TLS until ctx ends, then gives its requests some time to finish.
func Serve(ctx context.Context, listener net.Listener, config *tls.Config, drain time.Duration, handler http.Handler) error {
	web := &http.Server{
		Handler: handler, TLSConfig: config, HTTP2: liveness, ReadHeaderTimeout: 10 * time.Second,
		ErrorLog: slog.NewLogLogger(slog.Default().Handler(), slog.LevelWarn),
	}
	return RunServer(ctx, web, drain, func() error { return web.ServeTLS(gatheringListener{listener}, "", "") })
}

// RunServer calls serve and, when ctx ends, drains the server for at most the given time before closing it.
func RunServer(ctx context.Context, web *http.Server, drain time.Duration, serve func() error) error {
	stopped := make(chan error, 1)
	go func() { stopped <- serve() }()
	select {
	case err := <-stopped:
		return err
	case <-ctx.Done():
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), drain)
	defer cancel()
	if web.Shutdown(ctx) != nil {
		return web.Close()
	}
	return nil
}
