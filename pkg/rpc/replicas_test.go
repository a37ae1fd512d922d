package rpc_test

import (
	"context"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"connectrpc.com/connect/v2"
	"github.com/stretchr/testify/assert"

	auditv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/audit/v1"
	"github.com/sallyport-mcp/sallyport/gen/go/sallyport/audit/v1/auditv1connect"
	mockv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/mock/v1"
	"github.com/sallyport-mcp/sallyport/gen/go/sallyport/mock/v1/mockv1connect"
	policyv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/policy/v1"
	"github.com/sallyport-mcp/sallyport/gen/go/sallyport/policy/v1/policyv1connect"
	proxyv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/proxy/v1"
	"github.com/sallyport-mcp/sallyport/gen/go/sallyport/proxy/v1/proxyv1connect"
	workflowv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/workflow/v1"
	"github.com/sallyport-mcp/sallyport/gen/go/sallyport/workflow/v1/workflowv1connect"
	"github.com/sallyport-mcp/sallyport/pkg/catest"
	"github.com/sallyport-mcp/sallyport/pkg/rpc"
)

func failure[T any](_ T, err error) error { return err }

func TestOnlyAnIdempotentRequestIsSentAgainWhenItsAnswerIsLost(t *testing.T) {
	ca := catest.New(t)
	var received atomic.Int32
	replica := httptest.NewUnstartedServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = r.Body.Read(make([]byte, 1))
		received.Add(1)
		panic(http.ErrAbortHandler)
	}))
	replica.TLS, replica.EnableHTTP2, replica.Config.ErrorLog = ca.Service(t, "any").Server(), true, log.New(io.Discard, "", 0)
	replica.StartTLS()
	defer replica.Close()

	for name, test := range map[string]struct {
		send  func(context.Context, *connect.Client) error
		times int32
	}{
		"a decision": {func(ctx context.Context, c *connect.Client) error {
			return failure(policyv1connect.NewPolicyServiceClient(c).Decide(ctx, &policyv1.DecideRequest{}))
		}, 3},
		"a row of the log": {func(ctx context.Context, c *connect.Client) error {
			return failure(auditv1connect.NewAuditServiceClient(c).Append(ctx, &auditv1.AppendRequest{}))
		}, 1},
		"a mock's next response": {func(ctx context.Context, c *connect.Client) error {
			return failure(mockv1connect.NewMockServiceClient(c).Answer(ctx, &mockv1.AnswerRequest{}))
		}, 1},
		"a claim": {func(ctx context.Context, c *connect.Client) error {
			return failure(workflowv1connect.NewTicketServiceClient(c).Claim(ctx, &workflowv1.ClaimRequest{}))
		}, 1},
		"a script's test run": {func(ctx context.Context, c *connect.Client) error { return call(ctx, c, "") }, 1},
		"a dispatch": {func(ctx context.Context, c *connect.Client) error {
			stream, err := proxyv1connect.NewProxyServiceClient(c).Relay(ctx)
			if err != nil {
				return err
			}
			defer stream.Close()
			_ = stream.Send(&proxyv1.RelayRequest{CallId: "only"}) // a failure comes again with the answer
			return failure(stream.Receive())
		}, 1},
	} {
		t.Run(name, func(t *testing.T) {
			received.Store(0)
			transport := rpc.OverTLS("any", ca.Service(t, rpc.GatewayName).Client("any"), replica.Listener.Addr().String())
			assert.Error(t, test.send(t.Context(), rpc.NewClient(transport)))
			assert.Equal(t, test.times, received.Load())
		})
	}
}

func TestARequestForEveryReplicaReachesTheLivingAndFailsForTheDead(t *testing.T) {
	ca := catest.New(t)
	var received [3]atomic.Int32
	var replicas []*httptest.Server
	var addresses []string
	for i := range received {
		replica := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			received[i].Add(1)
			w.Header().Set("Content-Type", r.Header.Get("Content-Type"))
		}))
		replica.TLS, replica.EnableHTTP2 = ca.Service(t, "any").Server(), true
		replica.StartTLS()
		defer replica.Close()
		replicas = append(replicas, replica)
		addresses = append(addresses, replica.Listener.Addr().String())
	}
	client := proxyv1connect.NewProxyServiceClient(rpc.NewClient(rpc.OverTLS("any", ca.Service(t, rpc.GatewayName).Client("any"), addresses...)))
	remove := func() error {
		return failure(client.RemoveHome(rpc.ToEveryReplica(t.Context()), &proxyv1.RemoveHomeRequest{Server: "bank"}))
	}

	assert.NoError(t, remove())
	replicas[0].Close()
	assert.Error(t, remove())
	assert.Equal(t, []int32{1, 2, 2}, []int32{received[0].Load(), received[1].Load(), received[2].Load()})
}
