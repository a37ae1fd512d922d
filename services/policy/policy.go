// Package policy owns the rules, the labels and the policy chain. It calls no other service: the gateway hands it the facts.
package policy

import (
	"context"
	"crypto/x509"
	"embed"
	"slices"
	"strconv"
	"time"

	"connectrpc.com/connect/v2"
	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/singleflight"
	"google.golang.org/protobuf/types/known/timestamppb"

	policyv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/policy/v1"
	"github.com/sallyport-mcp/sallyport/gen/go/sallyport/policy/v1/policyv1connect"
	"github.com/sallyport-mcp/sallyport/pkg/postgres"
	"github.com/sallyport-mcp/sallyport/pkg/rpc"
	"github.com/sallyport-mcp/sallyport/services/internal/scopes"
	"github.com/sallyport-mcp/sallyport/services/policy/internal/chain"
	"github.com/sallyport-mcp/sallyport/services/policy/internal/rules"
	"github.com/sallyport-mcp/sallyport/services/policy/internal/store"
)

// Migrations builds the schema "policy".
//
//go:embed migrations
var Migrations embed.FS

// Service implements the policy RPCs.
type Service struct {
	pool  *pgxpool.Pool
	store *store.Queries
	chain chain.Chain

	compiled  *lru.Cache[string, *rules.Set]
	compiling singleflight.Group
}

// Register adds the service to a server. Certificates must have been issued under root.
func Register(server *connect.Server, pool *pgxpool.Pool, root *x509.Certificate) {
	service := &Service{pool: pool, store: store.New(pool), chain: chain.New(root)}
	service.compiled, _ = lru.New[string, *rules.Set](256) // only a size below one fails
	policyv1connect.RegisterPolicyServiceHandler(server, service)
	policyv1connect.RegisterForesightServiceHandler(server, service)
	policyv1connect.RegisterRuleServiceHandler(server, service)
}

// Decide runs the chain.
func (s *Service) Decide(ctx context.Context, req *policyv1.DecideRequest) (*policyv1.DecideResponse, error) {
	version := req.RuleSetVersion
	if version == 0 {
		var err error
		if version, err = s.store.GetRuleSetVersion(ctx, rpc.Tenant(ctx)); err != nil {
			return nil, err
		}
	}
	set, err := s.rulesAt(ctx, version)
	if err != nil {
		return nil, err
	}
	res := s.chain.Decide(ctx, rpc.Caller(ctx), req, set)
	res.RuleSetVersion = version
	return res, nil
}

// GetRuleSetVersion returns the version of the rules in force.
func (s *Service) GetRuleSetVersion(ctx context.Context, _ *policyv1.GetRuleSetVersionRequest) (*policyv1.GetRuleSetVersionResponse, error) {
	version, err := s.store.GetRuleSetVersion(ctx, rpc.Tenant(ctx))
	return &policyv1.GetRuleSetVersionResponse{Version: version}, err
}

// FilterCallable keeps the tools that are worth a model's try.
func (s *Service) FilterCallable(ctx context.Context, req *policyv1.FilterCallableRequest) (*policyv1.FilterCallableResponse, error) {
	set, err := s.rulesInForce(ctx)
	if err != nil {
		return nil, err
	}
	return &policyv1.FilterCallableResponse{Tools: chain.Callable(ctx, rpc.Caller(ctx), req, set)}, nil
}

// ListRules lists the rules in force.
func (s *Service) ListRules(ctx context.Context, req *policyv1.ListRulesRequest) (*policyv1.ListRulesResponse, error) {
	saved, err := loadRules(ctx, s.store)
	if req.GetServer() != "" {
		saved = rules.OfServer(saved, req.Server)
	}
	team := rpc.Caller(ctx).GetScope()
	if err != nil || team == "" {
		return &policyv1.ListRulesResponse{Rules: saved}, err
	}
	owners, err := scopes.Read(ctx, s.pool, "policy")
	foreign := func(rule *policyv1.SavedRule) bool { return owners.Of("rule", rule.Rule.Name) != team }
	return &policyv1.ListRulesResponse{Rules: slices.DeleteFunc(saved, foreign)}, err
}

// rulesInForce asks the database for the version, so a change holds at once on every replica.
func (s *Service) rulesInForce(ctx context.Context) (*rules.Set, error) {
	version, err := s.store.GetRuleSetVersion(ctx, rpc.Tenant(ctx))
	if err != nil {
		return nil, err
	}
	return s.rulesAt(ctx, version)
}

// rulesAt reads the rules after their version was read, so what is cached under a version is never older than it.
func (s *Service) rulesAt(ctx context.Context, version int64) (*rules.Set, error) {
	key := rpc.Tenant(ctx) + "@" + strconv.FormatInt(version, 10)
	if set, ok := s.compiled.Get(key); ok {
		return set, nil
	}
	set, err, _ := s.compiling.Do(key, func() (any, error) {
		// Other calls wait for this, so the first one's caller cannot cancel it.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
		defer cancel()
		saved, err := loadRules(ctx, s.store)
		if err != nil {
			return nil, err
		}
		set, err := s.setOf(ctx, saved)
		if err != nil {
			return nil, err
		}
		s.compiled.Add(key, set)
		return set, nil
	})
	if err != nil {
		return nil, err
	}
	return set.(*rules.Set), nil
}

// setOf joins rules to the labels and the pauses in force.
func (s *Service) setOf(ctx context.Context, saved []*policyv1.SavedRule) (*rules.Set, error) {
	labels, err := loadLabels(ctx, s.store)
	if err != nil {
		return nil, err
	}
	set := rules.NewSet(saved)
	set.Labels = rules.NewLabels(labels)
	set.Pauses, err = loadPauses(ctx, s.store)
	return set, err
}

func loadRules(ctx context.Context, queries *store.Queries) ([]*policyv1.SavedRule, error) {
	rows, err := queries.ListRules(ctx, rpc.Tenant(ctx))
	if err != nil {
		return nil, err
	}
	saved := make([]*policyv1.SavedRule, len(rows))
	for i, row := range rows {
		rule, err := postgres.Message[policyv1.Rule](row.Rule)
		if err != nil {
			return nil, err
		}
		saved[i] = &policyv1.SavedRule{
			Rule: rule, Version: row.Version, Author: row.Author, UpdatedAt: timestamppb.New(row.CreatedAt),
			ConfirmedPin: row.ConfirmedPin, Outlived: row.Outlived, Team: row.Team,
		}
	}
	return saved, nil
}
