package policy

import (
	"context"
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	policyv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/policy/v1"
	"github.com/sallyport-mcp/sallyport/pkg/changeset"
	"github.com/sallyport-mcp/sallyport/pkg/postgres"
	"github.com/sallyport-mcp/sallyport/pkg/rpc"
	"github.com/sallyport-mcp/sallyport/services/internal/scopes"
	"github.com/sallyport-mcp/sallyport/services/policy/internal/rules"
	"github.com/sallyport-mcp/sallyport/services/policy/internal/store"
)

const labelKind = "label"

// ListLabels lists the labels in force.
func (s *Service) ListLabels(ctx context.Context, _ *policyv1.ListLabelsRequest) (*policyv1.ListLabelsResponse, error) {
	labels, err := loadLabels(ctx, s.store)
	return &policyv1.ListLabelsResponse{Labels: labels}, err
}

// GetLabelling is for a result that reaches a model with no call being judged, as a ticket's stored one does.
func (s *Service) GetLabelling(ctx context.Context, req *policyv1.GetLabellingRequest) (*policyv1.GetLabellingResponse, error) {
	set, err := s.rulesInForce(ctx)
	if err != nil {
		return nil, err
	}
	return &policyv1.GetLabellingResponse{Labelling: set.Labels.Of(req.Tool)}, nil
}

func loadLabels(ctx context.Context, queries *store.Queries) ([]*policyv1.Label, error) {
	rows, err := queries.ListLabels(ctx, rpc.Tenant(ctx))
	if err != nil {
		return nil, fmt.Errorf("reading the labels: %w", err)
	}
	return postgres.Messages[policyv1.Label](rows)
}

// applyLabels takes the rules that the change leaves, to warn of those whose marks no label will give.
func applyLabels(
	ctx context.Context, set *changeset.Set, ledger *scopes.Ledger, req *policyv1.ApplyRequest, linter *rules.Linter, left []*policyv1.SavedRule,
) error {
	queries, tenant := store.New(set.Tx), rpc.Tenant(ctx)
	before, err := loadLabels(ctx, queries)
	if err != nil {
		return err
	}
	unnamed := map[string]*policyv1.Label{}
	for _, label := range before {
		unnamed[label.Name] = label
	}
	for path, label := range changeset.Each(set, "labels", req.Labels) {
		report(set, path, linter.LintLabel(label))
		old := unnamed[label.Name]
		delete(unnamed, label.Name)
		ledger.Claim(path, labelKind, label.Name, old != nil)
		if proto.Equal(old, label) {
			continue
		}
		confineLabel(ctx, set, req, path, label)
		if old != nil {
			protect(ctx, set, req, labelKind, label.Name, old.Server)
		}
		if err := queries.SaveLabel(ctx, store.SaveLabelParams{Tenant: tenant, Name: label.Name, Label: postgres.JSON(label)}); err != nil {
			return fmt.Errorf("saving a label: %w", err)
		}
		changeset.Replace(set, labelKind, label.Name, old, label, nil)
	}
	for _, label := range before {
		if unnamed[label.Name] == nil || !ledger.Drops(labelKind, label.Name) && !changeset.Removes(req.Remove, labelKind, label.Name) {
			continue
		}
		if err := queries.DeleteLabel(ctx, store.DeleteLabelParams{Tenant: tenant, Name: label.Name}); err != nil {
			return fmt.Errorf("removing a label: %w", err)
		}
		protect(ctx, set, req, labelKind, label.Name, label.Server)
		set.RemovedWhole(labelKind, label.Name, label)
		ledger.Release(labelKind, label.Name)
	}
	after, err := loadLabels(ctx, queries)
	if err != nil {
		return err
	}
	for _, saved := range left {
		unmet := rules.LintMarks(saved.Rule, after)
		if at := slices.Index(changeset.Names(req.Rules), saved.Rule.Name); at >= 0 {
			report(set, fmt.Sprintf("rules[%d]", at), unmet)
		} else if len(unmet) > len(rules.LintMarks(saved.Rule, before)) {
			set.Warn("", "%s", unmet[0].Message)
		}
	}
	return nil
}
