// Package brokers serves BrokerService. It keeps nothing between requests, so a broker may send each to any replica.
package brokers

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"connectrpc.com/connect/v2"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	gatewayv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/gateway/v1"
	"github.com/sallyport-mcp/sallyport/gen/go/sallyport/gateway/v1/gatewayv1connect"
	identityv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/identity/v1"
	registryv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/registry/v1"
	"github.com/sallyport-mcp/sallyport/pkg/onetime"
	"github.com/sallyport-mcp/sallyport/pkg/rpc"
	"github.com/sallyport-mcp/sallyport/services/gateway/internal/peers"
	"github.com/sallyport-mcp/sallyport/services/gateway/internal/pipeline"
	"github.com/sallyport-mcp/sallyport/services/gateway/internal/review"
	"github.com/sallyport-mcp/sallyport/services/internal/flight"
)

const codeLifetime = time.Hour

// Service implements BrokerService.
type Service struct {
	Peers    *peers.Peers
	Pipeline *pipeline.Pipeline
}

// server returns a server that a broker runs.
func (s Service) server(ctx context.Context, name string) (*registryv1.PinnedServer, error) {
	res, err := s.Peers.Registry.Compare(ctx, &registryv1.CompareRequest{Server: name, ServerOnly: true})
	if err != nil {
		return nil, err
	}
	if !res.Server.Definition.Broker {
		return nil, connect.Errorf(connect.CodeFailedPrecondition, "%s is one of the gateway's own servers; a broker's is defined as {name: %s, broker: true}", name, name)
	}
	return res.Server, nil
}

// Enroll makes a one-time code.
func (s Service) Enroll(ctx context.Context, req *gatewayv1.EnrollRequest) (*gatewayv1.EnrollResponse, error) {
	if _, err := s.server(ctx, req.Server); err != nil {
		return nil, err
	}
	lifetime := cmp.Or(req.ExpiresIn.AsDuration(), codeLifetime)
	res, err := s.Peers.Identity.CreateCode(ctx, &identityv1.CreateCodeRequest{
		Agent: req.Agent, Server: req.Server, Owner: req.Owner, ExpiresIn: durationpb.New(lifetime),
	})
	code := onetime.Join(res.GetCode(), s.Pipeline.PublicURL)
	return &gatewayv1.EnrollResponse{Code: code, Command: "sallyport connect --code " + code, ExpiresAt: timestamppb.New(time.Now().Add(lifetime))}, err
}

// enrolled returns the caller's server, if its agent still has it.
func (s Service) enrolled(ctx context.Context) (*registryv1.PinnedServer, error) {
	caller := rpc.Caller(ctx)
	if !slices.Contains(caller.Servers, caller.Broker) {
		return nil, connect.Errorf(connect.CodePermissionDenied, "the agent %s no longer has the server %s; an admin can add it to the agent's servers", caller.Name, caller.Broker)
	}
	return s.server(ctx, caller.Broker)
}

// GetEnrolment says what the caller's code or token is for.
func (s Service) GetEnrolment(ctx context.Context, _ *gatewayv1.GetEnrolmentRequest) (*gatewayv1.GetEnrolmentResponse, error) {
	server, err := s.enrolled(ctx)
	if err != nil {
		return nil, err
	}
	server.Instructions = ""
	return &gatewayv1.GetEnrolmentResponse{Agent: rpc.Caller(ctx).Name, Server: server}, nil
}

// Connect spends the code before it pins, so one code never pins twice. If pinning fails, nobody learns the token.
func (s Service) Connect(ctx context.Context, req *gatewayv1.ConnectRequest) (*gatewayv1.ConnectResponse, error) {
	server, err := s.enrolled(ctx)
	if err != nil {
		return nil, err
	}
	if selfServed(ctx) {
		return s.connectToPin(ctx, server, req)
	}
	token, err := s.Peers.Identity.RedeemCode(ctx, &identityv1.RedeemCodeRequest{Replaces: req.Replaces})
	if err != nil {
		return nil, err
	}
	difference, err := review.Service{Peers: s.Peers}.PinShown(ctx, server, req)
	if err != nil {
		return nil, connect.Errorf(connect.CodeOf(err), "%s; the code is spent, so the next try needs a new one from: sallyport enroll", rpc.Message(err))
	}
	return &gatewayv1.ConnectResponse{Token: token.Token, TokenId: token.Id, Difference: difference}, nil
}

// ReportDrift notes what the caller's server shows.
func (s Service) ReportDrift(ctx context.Context, req *gatewayv1.ReportDriftRequest) (*gatewayv1.ReportDriftResponse, error) {
	server, err := s.enrolled(ctx)
	if err != nil {
		return nil, err
	}
	if server.Drifted {
		// An admin may be reading the first report, and `server pin` must accept no other.
		return &gatewayv1.ReportDriftResponse{}, nil
	}
	server.ToolsDigest = req.ToolsDigest
	if selfServed(ctx) {
		verdict, err := s.holdToPin(ctx, server, req.Catalog, req.MidSession)
		return &gatewayv1.ReportDriftResponse{Verdict: verdict}, err
	}
	if !req.Tolerant {
		return &gatewayv1.ReportDriftResponse{}, s.Peers.Observe(ctx, server, req.Catalog, "")
	}
	verdict, err := s.Peers.Compare(ctx, server, &registryv1.ToolReport{Catalog: req.Catalog, MidSession: req.MidSession})
	return &gatewayv1.ReportDriftResponse{Verdict: verdict}, err
}

// Renew extends a ticket's lease.
func (s Service) Renew(ctx context.Context, req *gatewayv1.RenewRequest) (*gatewayv1.RenewResponse, error) {
	return &gatewayv1.RenewResponse{}, s.Pipeline.RenewPermit(ctx, req.Seal)
}

// signOfLife is how often a broker that waits for a person's answer hears something, so that no balancer cuts it off.
const signOfLife = 20 * time.Second

// Ask takes a round of a server's questions.
func (s Service) Ask(ctx context.Context, req *gatewayv1.AskRequest, stream gatewayv1connect.BrokerServiceAskServerStream) error {
	var sending sync.Mutex
	send := func(res *gatewayv1.AskResponse) {
		sending.Lock()
		defer sending.Unlock()
		_ = stream.Send(res) // a broken stream ends ctx
	}
	asking, stop := context.WithCancel(ctx)
	var keepingAlive sync.WaitGroup
	defer keepingAlive.Wait()
	defer stop()
	keepingAlive.Go(func() {
		for {
			select {
			case <-time.After(signOfLife):
				send(&gatewayv1.AskResponse{})
			case <-asking.Done():
				return
			}
		}
	})
	info, _ := connect.CallInfoForServerContext(ctx)
	replies, err := s.Pipeline.AskUnderPermit(ctx, info.RequestHeader().Get("Authorization"), req, func(waiting *flight.Waiting) {
		send(&gatewayv1.AskResponse{Notice: waiting.Notice, Question: waiting.Ref, Pending: waiting.Pending})
	})
	if err == nil {
		send(&gatewayv1.AskResponse{Replies: replies})
	}
	return err
}

// Complete records a call's outcome.
func (s Service) Complete(ctx context.Context, req *gatewayv1.CompleteRequest) (*gatewayv1.CompleteResponse, error) {
	return &gatewayv1.CompleteResponse{}, s.Pipeline.CompletePermit(ctx, req)
}

// NoteValues takes the digests of what a permitted call's result had in it.
func (s Service) NoteValues(ctx context.Context, req *gatewayv1.NoteValuesRequest) (*gatewayv1.NoteValuesResponse, error) {
	return &gatewayv1.NoteValuesResponse{}, s.Pipeline.NoteUnderPermit(ctx, req.Seal, req.Values)
}
