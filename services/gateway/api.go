package gateway

import (
	"context"
	"errors"
	"slices"
	"strings"

	"connectrpc.com/connect/v2"
	"connectrpc.com/otelconnect"
	"connectrpc.com/validate"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/sallyport-mcp/sallyport/gen/go/sallyport/gateway/v1/gatewayv1connect"
	"github.com/sallyport-mcp/sallyport/gen/go/sallyport/workflow/v1/workflowv1connect"
	"github.com/sallyport-mcp/sallyport/pkg/access"
	"github.com/sallyport-mcp/sallyport/pkg/rpc"
	"github.com/sallyport-mcp/sallyport/pkg/terms"
	"github.com/sallyport-mcp/sallyport/services/gateway/internal/brokers"
	"github.com/sallyport-mcp/sallyport/services/gateway/internal/conversations"
	"github.com/sallyport-mcp/sallyport/services/gateway/internal/evidence"
	"github.com/sallyport-mcp/sallyport/services/gateway/internal/outlook"
	"github.com/sallyport-mcp/sallyport/services/gateway/internal/pausing"
	"github.com/sallyport-mcp/sallyport/services/gateway/internal/peers"
	"github.com/sallyport-mcp/sallyport/services/gateway/internal/review"
	"github.com/sallyport-mcp/sallyport/services/gateway/internal/runs"
	"github.com/sallyport-mcp/sallyport/services/internal/violations"
)

// publicAPI serves the public RPCs of the access table, and no others.
// Those that need several services are the gateway's own; the rest go to their owner as they are.
func (g *Gateway) publicAPI(serving context.Context) (*connect.Server, error) {
	traced, err := otelconnect.NewServerInterceptor(otelconnect.WithoutMetrics())
	if err != nil {
		return nil, err
	}
	server := connect.NewServer(traced, rpc.Shield, g.authorize, violations.Reword, validate.NewServerInterceptor(), g.announce)
	gatewayv1connect.RegisterReviewServiceHandler(server, review.Service{Peers: g.peers})
	gatewayv1connect.RegisterConversationServiceHandler(server, conversations.Service{Peers: g.peers})
	gatewayv1connect.RegisterPauseServiceHandler(server, pausing.Service{Peers: g.peers})
	gatewayv1connect.RegisterConsentServiceHandler(server, g.signIn)
	gatewayv1connect.RegisterConfigServiceHandler(server, g)
	gatewayv1connect.RegisterNotifyServiceHandler(server, g.courier)
	gatewayv1connect.RegisterEvidenceServiceHandler(server, evidence.Service{Peers: g.peers, Digest: g.pipeline.Digest})
	gatewayv1connect.RegisterArchiveServiceHandler(server, evidence.Service{Peers: g.peers})
	gatewayv1connect.RegisterBrokerServiceHandler(server, brokers.Service{Peers: g.peers, Pipeline: g.pipeline})
	gatewayv1connect.RegisterWorkflowServiceHandler(server, runs.Runs{Peers: g.peers})
	gatewayv1connect.RegisterRunServiceHandler(server, runs.Runs{Peers: g.peers})
	gatewayv1connect.RegisterTaskServiceHandler(server, runs.Runs{Peers: g.peers})
	gatewayv1connect.RegisterUserServiceHandler(server, g)
	gatewayv1connect.RegisterActivityServiceHandler(server, activityWatch{g.peers, serving})
	gatewayv1connect.RegisterSignOnServiceHandler(server, signOn{g.peers, g.pipeline.PublicURL})
	workflowv1connect.RegisterApprovalServiceHandler(server, outlook.Service{Peers: g.peers})
	workflowv1connect.RegisterCertificateServiceHandler(server, outlook.Service{Peers: g.peers})
	fronted := []string{workflowv1connect.ApprovalServiceName, workflowv1connect.CertificateServiceName}
	for _, procedure := range access.Public() {
		name := protoreflect.FullName(strings.ReplaceAll(procedure[1:], "/", "."))
		owner := string(name.Parent().Parent().Parent().Name())
		if owner == rpc.GatewayName || slices.Contains(fronted, string(name.Parent())) {
			continue
		}
		descriptor, err := protoregistry.GlobalFiles.FindDescriptorByName(name)
		if err != nil {
			return nil, err
		}
		method, err := forward(g.peers.Client(owner), procedure, descriptor.(protoreflect.MethodDescriptor))
		if err != nil {
			return nil, err
		}
		server.Register(method)
	}
	return server, nil
}

// authorize runs before a request's body is read.
func (g *Gateway) authorize(next connect.ServerFunc) connect.ServerFunc {
	return func(ctx context.Context, spec connect.Spec, stream connect.ServerStream) error {
		if access.Open(spec.Procedure) {
			return next(ctx, spec, stream)
		}
		info, _ := connect.CallInfoForServerContext(ctx)
		authorization, _ := peers.Place(info.RequestHeader().Get("Authorization")) // an access token is good only at /mcp
		identify := g.peers.Identify
		if access.TakesCode(spec.Procedure) {
			identify = g.peers.IdentifyOrCode
		}
		ctx, err := identify(ctx, authorization)
		if err != nil {
			return err
		}
		if err := access.Check(spec.Procedure, rpc.Caller(ctx)); err != nil {
			return err
		}
		return next(ctx, spec, stream)
	}
}

// announce follows every RPC that can change something, so that kept streams and open lists catch up.
func (g *Gateway) announce(next connect.ServerFunc) connect.ServerFunc {
	return func(ctx context.Context, spec connect.Spec, stream connect.ServerStream) error {
		// A broker reports on every call, and that changes nothing which is followed.
		if spec.IdempotencyLevel != connect.IdempotencyNoSideEffects && (rpc.Caller(ctx).GetBroker() == "" || rpc.Caller(ctx).Kind == terms.Code) {
			defer g.peers.Changed(ctx)
		}
		return next(ctx, spec, stream)
	}
}

func forward(owner *connect.Client, procedure string, method protoreflect.MethodDescriptor) (connect.Method, error) {
	input, inputErr := protoregistry.GlobalTypes.FindMessageByName(method.Input().FullName())
	output, outputErr := protoregistry.GlobalTypes.FindMessageByName(method.Output().FullName())
	level := method.Options().(*descriptorpb.MethodOptions).GetIdempotencyLevel()
	return connect.Method{
		Spec: connect.Spec{Procedure: procedure, Schema: method, IdempotencyLevel: connect.IdempotencyLevel(level)},
		Handler: func(ctx context.Context, spec connect.Spec, stream connect.ServerStream) error {
			req, res := input.New().Interface(), output.New().Interface()
			if err := stream.Receive(req); err != nil {
				return err
			}
			if err := owner.CallUnary(ctx, spec, req, res); err != nil {
				return err
			}
			return stream.Send(res)
		},
	}, errors.Join(inputErr, outputErr)
}
