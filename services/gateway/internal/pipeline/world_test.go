package pipeline_test

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"connectrpc.com/connect/v2"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	auditv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/audit/v1"
	"github.com/sallyport-mcp/sallyport/gen/go/sallyport/audit/v1/auditv1connect"
	cav1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/ca/v1"
	"github.com/sallyport-mcp/sallyport/gen/go/sallyport/ca/v1/cav1connect"
	commonv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/common/v1"
	identityv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/identity/v1"
	"github.com/sallyport-mcp/sallyport/gen/go/sallyport/identity/v1/identityv1connect"
	policyv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/policy/v1"
	"github.com/sallyport-mcp/sallyport/gen/go/sallyport/policy/v1/policyv1connect"
	"github.com/sallyport-mcp/sallyport/gen/go/sallyport/proxy/v1/proxyv1connect"
	registryv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/registry/v1"
	"github.com/sallyport-mcp/sallyport/gen/go/sallyport/registry/v1/registryv1connect"
	workflowv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/workflow/v1"
	"github.com/sallyport-mcp/sallyport/gen/go/sallyport/workflow/v1/workflowv1connect"
	"github.com/sallyport-mcp/sallyport/pkg/calllimit"
	"github.com/sallyport-mcp/sallyport/pkg/serverdef"
	"github.com/sallyport-mcp/sallyport/pkg/terms"
	"github.com/sallyport-mcp/sallyport/services/gateway/internal/streams"
	"github.com/sallyport-mcp/sallyport/services/internal/flight"
)

// world stands in for every service that a call passes, with one agent, one server and one tool.
// Its rules hold an amount over a threshold, and deny all after a curfew.
type world struct {
	workflowv1connect.AuthorityServiceClient
	workflowv1connect.TicketServiceClient
	cav1connect.CertificateAuthorityServiceClient
	auditv1connect.AuditServiceClient
	proxyv1connect.ProxyServiceClient

	mu sync.Mutex
	state
	// history holds each version of the rules.
	history []rules
	// asked counts the requests for each RPC.
	asked  map[string]int
	rows   []*auditv1.Record
	sent   []string
	counts map[string]int
	// limited holds the calls that count against the rules' limit.
	limited map[string]bool
	// thawed is open while the database is frozen.
	thawed chan struct{}
	// serve is the server.
	serve func(context.Context, streams.Call) flight.Outcome
}

// Three services each have an Apply of their own, so the world takes each of those shapes apart. What it lacks is never called.
type (
	identityRest struct {
		identityv1connect.IdentityServiceClient
	}
	registryRest struct {
		registryv1connect.RegistryServiceClient
	}
	policyRest struct {
		policyv1connect.PolicyServiceClient
	}

	asIdentity struct {
		*world
		identityRest
	}
	asRegistry struct {
		*world
		registryRest
	}
	asPolicy struct {
		*world
		policyRest
	}
)

type state struct {
	version     int64
	revoked     bool
	tokenExpiry time.Time
	quota       int32
	server      *registryv1.Server
	secrets     []string
	grant       *workflowv1.Grant
	tickets     []*workflowv1.Ticket
	delivered   map[string]bool
	// remembered is found for any held call, and spent while rememberedServes.
	remembered, rememberedServes, rememberedEnded bool
	// mocked makes the tool one that the caller's run mocks.
	mocked bool
}

type rules struct {
	holdOver int64
	curfew   time.Time
	limit    int32
}

const (
	token = "Bearer token"
	// refreshedToken has the same id, and lasts a minute longer.
	refreshedToken = "Bearer refreshed"
)

func newWorld() *world {
	w := &world{
		state: state{
			version: 1, server: &registryv1.Server{Name: "bank", Url: "https://bank.test"}, delivered: map[string]bool{},
			grant: &workflowv1.Grant{Id: "grant-1", Authority: terms.Owner, Grantors: []string{"olive"}},
		},
		history: []rules{{holdOver: 100}}, asked: map[string]int{}, counts: map[string]int{}, limited: map[string]bool{}, thawed: make(chan struct{}),
	}
	close(w.thawed)
	w.serve = func(context.Context, streams.Call) flight.Outcome { return done }
	return w
}

var done = flight.Outcome{Reply: &commonv1.Reply{Result: []byte(`{"content":[{"type":"text","text":"done"}]}`)}}

// change changes authority, as the services do: together with the version.
func (w *world) change(edit func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	edit()
	w.version++
}

func (w *world) changeRules(edit func(*rules)) {
	w.change(func() {
		next := w.history[len(w.history)-1]
		edit(&next)
		w.history = append(w.history, next)
	})
}

// decide ends or approves each pending ticket. A vote raises no version.
func (w *world) decide(state string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, ticket := range w.tickets {
		if ticket.Approval.State != terms.Pending {
			continue
		}
		ticket.Approval.State = state
		if state != terms.Approved {
			ticket.Approval.EndedAt = timestamppb.Now()
		}
	}
}

func (w *world) freeze() (thaw func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	thawed := make(chan struct{})
	w.thawed = thawed
	return func() { close(thawed) }
}

// enter waits for the database, and takes the lock unless it returns an error.
func (w *world) enter(ctx context.Context, rpc string) error {
	w.mu.Lock()
	w.asked[rpc]++
	thawed := w.thawed
	w.mu.Unlock()
	select {
	case <-thawed:
	default:
		select {
		case <-thawed:
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(15 * time.Second):
			return context.DeadlineExceeded
		}
	}
	w.mu.Lock()
	return nil
}

// serving makes an RPC of a function, whose answer is copied as it would be on its way.
func serving[Res proto.Message](ctx context.Context, w *world, rpc string, answer func() (Res, error)) (none Res, _ error) {
	if err := w.enter(ctx, rpc); err != nil {
		return none, err
	}
	defer w.mu.Unlock()
	res, err := answer()
	if err != nil {
		return none, err
	}
	return proto.CloneOf(res), nil
}

func (w *world) Authenticate(ctx context.Context, req *identityv1.AuthenticateRequest) (*identityv1.AuthenticateResponse, error) {
	return serving(ctx, w, "Authenticate", func() (*identityv1.AuthenticateResponse, error) {
		res := &identityv1.AuthenticateResponse{Caller: &commonv1.Caller{
			Tenant: "acme", Kind: terms.Agent, Name: "coder", Id: "agent-1", Person: "olive", TokenId: "tok", Servers: []string{"bank"},
			Quota: &commonv1.Quota{CallsPerMinute: &w.quota},
		}}
		if w.server.Broker {
			res.Caller.Broker = "bank"
		}
		if !w.tokenExpiry.IsZero() {
			res.ExpiresAt = timestamppb.New(w.tokenExpiry)
		}
		if "Bearer "+string(req.Token) == refreshedToken {
			res.ExpiresAt = timestamppb.New(w.tokenExpiry.Add(time.Minute))
		}
		if w.revoked || res.ExpiresAt != nil && !time.Now().Before(res.ExpiresAt.AsTime()) {
			return nil, connect.NewError(connect.CodeUnauthenticated, "the token is unknown, expired or revoked")
		}
		return res, nil
	})
}

func (w *world) Resolve(ctx context.Context, _ *registryv1.ResolveRequest) (*registryv1.ResolveResponse, error) {
	return serving(ctx, w, "Resolve", func() (*registryv1.ResolveResponse, error) {
		return &registryv1.ResolveResponse{
			Server: &registryv1.PinnedServer{Definition: w.server}, Tool: &registryv1.Tool{Server: "bank", Name: "transfer"},
		}, nil
	})
}

func (w *world) ResolveSecrets(ctx context.Context, req *registryv1.ResolveSecretsRequest) (*registryv1.ResolveSecretsResponse, error) {
	return serving(ctx, w, "ResolveSecrets", func() (*registryv1.ResolveSecretsResponse, error) {
		for _, name := range serverdef.References(req.Definition) {
			if !slices.Contains(w.secrets, name) {
				return nil, connect.Errorf(connect.CodeFailedPrecondition, "secret %s is not set", name)
			}
		}
		return &registryv1.ResolveSecretsResponse{}, nil
	})
}

func (w *world) GetServers(context.Context, *registryv1.GetServersRequest) (*registryv1.GetServersResponse, error) {
	return nil, errors.New("refusals name no tools here")
}

func (w *world) ticket(ref, digest string) *workflowv1.Ticket {
	for _, ticket := range w.tickets {
		if ticket.Approval.Ref == ref || ref == "" && ticket.Approval.ArgumentsDigest == digest && !w.delivered[ticket.Approval.Ref] {
			return ticket
		}
	}
	return nil
}

func (w *world) GetStanding(ctx context.Context, req *workflowv1.GetStandingRequest) (*workflowv1.GetStandingResponse, error) {
	return serving(ctx, w, "GetStanding", func() (*workflowv1.GetStandingResponse, error) {
		res := &workflowv1.GetStandingResponse{
			Now: timestamppb.Now(), Ticket: w.ticket(req.ApprovalRef, req.ArgumentsDigest), SpentEnded: req.SpentRef != "" && w.rememberedEnded,
		}
		if w.mocked {
			res.Run = &workflowv1.RunStanding{Mocked: true}
		}
		if w.grant != nil {
			res.Bindings = []*workflowv1.Binding{{Grant: w.grant}}
		}
		for _, ticket := range w.tickets {
			if !w.delivered[ticket.Approval.Ref] {
				res.HasTickets, res.TicketDigests = true, append(res.TicketDigests, ticket.Approval.ArgumentsDigest)
			}
		}
		return res, nil
	})
}

func (w *world) Prove(context.Context, *cav1.ProveRequest) (*cav1.ProveResponse, error) {
	w.count("Prove")
	return &cav1.ProveResponse{Credential: &cav1.Credential{Serial: "1"}}, nil
}

func (w *world) count(rpc string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.asked[rpc]++
}

func (w *world) GetRuleSetVersion(ctx context.Context, _ *policyv1.GetRuleSetVersionRequest) (*policyv1.GetRuleSetVersionResponse, error) {
	return serving(ctx, w, "GetRuleSetVersion", func() (*policyv1.GetRuleSetVersionResponse, error) {
		return &policyv1.GetRuleSetVersionResponse{Version: int64(len(w.history))}, nil
	})
}

func (w *world) Decide(_ context.Context, req *policyv1.DecideRequest) (*policyv1.DecideResponse, error) {
	w.count("Decide")
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(req.Candidates) == 0 {
		return &policyv1.DecideResponse{Decision: terms.Denied, Policy: terms.PolicyBinding}, nil
	}
	inForce, now := w.history[cmp.Or(int(req.RuleSetVersion), len(w.history))-1], req.Now.AsTime()
	res := &policyv1.DecideResponse{Decision: terms.Allowed, Candidate: new(int32(0))}
	if inForce.limit > 0 {
		res.Limits = []*policyv1.RuleLimit{{Rule: "few", Limit: &policyv1.Limit{Calls: inForce.limit}}}
	}
	switch expiry := req.Candidates[0].Binding.Grant.ExpiresAt; {
	case expiry != nil && !now.Before(expiry.AsTime()):
		res.Decision, res.Policy = terms.Denied, terms.PolicyCertificate
	case !inForce.curfew.IsZero() && !now.Before(inForce.curfew):
		res.Decision, res.Policy = terms.Denied, terms.PolicyRules
	case amountIn(req.Arguments) > inForce.holdOver:
		res.Decision, res.Remember = terms.Held, durationpb.New(time.Hour)
	}
	return res, nil
}

func (w *world) GetVersion(ctx context.Context, _ *auditv1.GetVersionRequest) (*auditv1.GetVersionResponse, error) {
	return serving(ctx, w, "GetVersion", func() (*auditv1.GetVersionResponse, error) {
		return &auditv1.GetVersionResponse{Version: w.version}, nil
	})
}

func (w *world) AppendBatch(ctx context.Context, req *auditv1.AppendBatchRequest) (*auditv1.AppendBatchResponse, error) {
	return serving(ctx, w, "AppendBatch", func() (*auditv1.AppendBatchResponse, error) {
		res := &auditv1.AppendBatchResponse{}
		for _, entry := range req.Entries {
			missing := entry.IfRecorded != "" && !slices.ContainsFunc(w.rows, func(row *auditv1.Record) bool { return row.Id == entry.IfRecorded })
			if missing || entry.IfVersion != 0 && entry.IfVersion != w.version {
				res.Fates = append(res.Fates, auditv1.Fate_FATE_LEFT_OUT)
				continue
			}
			w.rows = append(w.rows, entry.Record)
			res.Fates = append(res.Fates, auditv1.Fate_FATE_DURABLE)
		}
		return res, nil
	})
}

func (w *world) Hold(ctx context.Context, req *workflowv1.HoldRequest) (*workflowv1.HoldResponse, error) {
	return serving(ctx, w, "Hold", func() (*workflowv1.HoldResponse, error) {
		ticket := w.ticket("", req.Record.ArgumentsDigest)
		if ticket == nil {
			ticket = &workflowv1.Ticket{Arguments: req.Arguments, Approval: &workflowv1.Approval{
				Ref: fmt.Sprint("apr_", len(w.tickets)), Kind: terms.Ticket, State: terms.Pending, ArgumentsDigest: req.Record.ArgumentsDigest,
			}}
			w.tickets = append(w.tickets, ticket)
			w.version++
		}
		w.rows = append(w.rows, req.Record)
		return &workflowv1.HoldResponse{Ticket: ticket}, nil
	})
}

func (w *world) Await(ctx context.Context, req *workflowv1.AwaitRequest) (*workflowv1.AwaitResponse, error) {
	select {
	case <-time.After(req.Wait.AsDuration()):
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	return serving(ctx, w, "Await", func() (*workflowv1.AwaitResponse, error) {
		return &workflowv1.AwaitResponse{Ticket: w.ticket(req.Ref, "")}, nil
	})
}

func (w *world) Claim(ctx context.Context, req *workflowv1.ClaimRequest) (*workflowv1.ClaimResponse, error) {
	return serving(ctx, w, "Claim", func() (*workflowv1.ClaimResponse, error) {
		ticket := w.ticket(req.Ref, "")
		res := &workflowv1.ClaimResponse{Ticket: ticket, Lease: durationpb.New(15 * time.Second), Claimed: ticket.Approval.State == terms.Approved}
		if res.Claimed {
			ticket.Approval.State = terms.Executing
			w.rows = append(w.rows, req.Record)
		}
		return res, nil
	})
}

func (w *world) Renew(context.Context, *workflowv1.RenewRequest) (*workflowv1.RenewResponse, error) {
	w.count("Renew")
	return &workflowv1.RenewResponse{}, nil
}

func (w *world) Complete(ctx context.Context, req *workflowv1.CompleteRequest) (*workflowv1.CompleteResponse, error) {
	return serving(ctx, w, "Complete", func() (*workflowv1.CompleteResponse, error) {
		ticket := w.ticket(req.Ref, "")
		ticket.Approval.State, ticket.Approval.EndedAt, ticket.Reply = terms.Executed, timestamppb.Now(), req.Reply
		w.rows = append(w.rows, req.Record)
		return &workflowv1.CompleteResponse{}, nil
	})
}

func (w *world) Deliver(ctx context.Context, req *workflowv1.DeliverRequest) (*workflowv1.DeliverResponse, error) {
	return serving(ctx, w, "Deliver", func() (*workflowv1.DeliverResponse, error) {
		w.delivered[req.Ref] = w.ticket(req.Ref, "").Approval.EndedAt != nil
		return &workflowv1.DeliverResponse{}, nil
	})
}

func (w *world) Recall(ctx context.Context, _ *workflowv1.RecallRequest) (*workflowv1.RecallResponse, error) {
	return serving(ctx, w, "Recall", func() (*workflowv1.RecallResponse, error) {
		if !w.remembered {
			return &workflowv1.RecallResponse{}, nil
		}
		return &workflowv1.RecallResponse{Approvals: []*workflowv1.Approval{{Ref: "apr_remembered"}}}, nil
	})
}

func (w *world) SpendRemembered(ctx context.Context, req *workflowv1.SpendRememberedRequest) (*workflowv1.SpendRememberedResponse, error) {
	return serving(ctx, w, "SpendRemembered", func() (*workflowv1.SpendRememberedResponse, error) {
		if !w.rememberedServes {
			return &workflowv1.SpendRememberedResponse{}, nil
		}
		req.Record.ApprovalRef = req.Refs[0]
		w.rows = append(w.rows, req.Record)
		return &workflowv1.SpendRememberedResponse{Record: req.Record}, nil
	})
}

func (w *world) AddInMinute(_ context.Context, name string, amount int) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.counts[name] += amount
	return w.counts[name], nil
}

func (w *world) TakeLimits(_ context.Context, call calllimit.Call, limits []*policyv1.RuleLimit) (string, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.limited) >= int(limits[0].Limit.Calls) && !w.limited[call.ID] {
		return "rule few has reached its limit", nil
	}
	w.limited[call.ID] = true
	return "", nil
}

func (w *world) RefundLimits(_ context.Context, call calllimit.Call, _ []*policyv1.RuleLimit) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.limited, call.ID)
	return nil
}

// Do is the proxy.
func (w *world) Do(ctx context.Context, call streams.Call) flight.Outcome {
	w.mu.Lock()
	recorded := slices.ContainsFunc(w.rows, func(row *auditv1.Record) bool { return row.Id == call.ID && row.Decision == terms.Allowed })
	w.sent = append(w.sent, fmt.Sprintf("%s %v recorded=%t", call.Sent.Arguments, call.Target.Definition.Headers, recorded))
	w.mu.Unlock()
	return w.serve(ctx, call)
}

// log returns the rows as KIND DECISION or KIND EVENT.
func (w *world) log() (rows []string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, row := range w.rows {
		rows = append(rows, row.Kind+" "+row.Decision+row.Event)
	}
	return rows
}

func amountIn(arguments []byte) int64 {
	var call struct{ Amount int64 }
	_ = json.Unmarshal(arguments, &call) // without one it is zero
	return call.Amount
}

func (asPolicy) GetLabelling(context.Context, *policyv1.GetLabellingRequest) (*policyv1.GetLabellingResponse, error) {
	return &policyv1.GetLabellingResponse{}, nil
}
