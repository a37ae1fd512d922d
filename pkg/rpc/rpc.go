// Package rpc is how the gateway and the services talk: the same servers and clients, in one process or over mTLS.
package rpc

import (
	"context"
	"errors"
	"io"
	"time"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connecthttp"
	"connectrpc.com/otelconnect"

	"github.com/sallyport-mcp/sallyport/pkg/access"
	"github.com/sallyport-mcp/sallyport/pkg/mtls"
	"github.com/sallyport-mcp/sallyport/pkg/telemetry"
)

// GatewayName is the service name in the gateway's certificate.
const GatewayName = "gateway"

// MaxMessage bounds a message between services. The limits that users meet are lower, and checked where they apply.
const MaxMessage = 512 << 20

// patience bounds a unary RPC that has no deadline of its own, so that a hung service refuses calls and does not hold them.
const patience = 15 * time.Second

// NewServer returns the server of one service. It admits only the gateway, and holds the gateway's callers to the access table.
func NewServer() *connect.Server {
	traced, err := otelconnect.NewServerInterceptor(
		otelconnect.WithTrustRemote(), otelconnect.WithoutMetrics(), otelconnect.WithFilter(recording))
	if err != nil {
		panic(err) // only metrics can fail to start
	}
	return connect.NewServer(traced, Shield, admit)
}

// NewClient returns the gateway's client of a service.
func NewClient(transport connect.Transport) *connect.Client {
	traced, err := otelconnect.NewClientInterceptor(otelconnect.WithoutMetrics(), otelconnect.WithFilter(recording))
	if err != nil {
		panic(err) // only metrics can fail to start
	}
	if local, ok := transport.(inProcess); ok && local.direct != nil {
		return connect.NewClient(transport, local.shortcut, traced, sendCaller, bound)
	}
	return connect.NewClient(transport, traced, sendCaller, bound)
}

// recording starts no trace. So what a gateway asks by itself, as when it polls for notices, sends none.
func recording(ctx context.Context, _ connect.Spec) bool {
	if !telemetry.Exporting() || ctx.Value(directKey{}) != nil {
		return false
	}
	info, serving := connect.CallInfoForServerContext(ctx)
	return telemetry.TraceID(ctx) != "" || serving && info.RequestHeader().Get("traceparent") != ""
}

func admit(next connect.ServerFunc) connect.ServerFunc {
	return func(ctx context.Context, spec connect.Spec, stream connect.ServerStream) error {
		if peer(ctx) != GatewayName {
			return connect.NewError(connect.CodePermissionDenied, "only the gateway may call a service")
		}
		ctx, err := receiveCaller(ctx)
		if err != nil {
			return err
		}
		if !access.Internal(spec.Procedure) {
			if err := access.Check(spec.Procedure, Caller(ctx)); err != nil {
				return err
			}
		}
		if spec.StreamType != connect.StreamTypeUnary && ctx.Value(peerKey{}) != nil {
			stream = copyingServer{stream}
		}
		return next(ctx, spec, stream)
	}
}

func peer(ctx context.Context) string {
	if name, ok := ctx.Value(directKey{}).(string); ok {
		return name
	}
	if info, ok := connecthttp.ServerInfoForContext(ctx); ok {
		return mtls.PeerName(info.TLS())
	}
	name, _ := ctx.Value(peerKey{}).(string)
	return name
}

func bound(next connect.ClientFunc) connect.ClientFunc {
	return func(ctx context.Context, spec connect.Spec) (connect.ClientStream, error) {
		if spec.StreamType != connect.StreamTypeUnary {
			return next(ctx, spec)
		}
		deadline, has := ctx.Deadline()
		if !has {
			deadline = time.Now().Add(patience)
		}
		ctx, cancel := context.WithDeadline(ctx, deadline)
		stream, err := next(ctx, spec)
		if err != nil {
			cancel()
			return nil, err
		}
		return boundStream{stream, cancel}, nil
	}
}

type boundStream struct {
	connect.ClientStream
	cancel context.CancelFunc
}

// Send cancels a request that could not be written, or closing the stream would send an empty one in its place.
func (s boundStream) Send(message any) error {
	err := s.ClientStream.Send(message)
	if err != nil && !errors.Is(err, io.EOF) {
		s.cancel()
	}
	return err
}

func (s boundStream) Close() error {
	defer s.cancel()
	return s.ClientStream.Close()
}
