package pipeline

import (
	"context"
	"log/slog"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	auditv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/audit/v1"
	"github.com/sallyport-mcp/sallyport/pkg/rpc"
	"github.com/sallyport-mcp/sallyport/pkg/terms"
	"github.com/sallyport-mcp/sallyport/services/internal/endings"
)

// This file tells metrics, traces and the log what became of a call.

// fault is the ending of a call that was refused because Sallyport could not judge or record it.
const fault = "fault"

// maxServerLabels bounds how many servers get series of their own.
const maxServerLabels = 500

var (
	decisions = promauto.NewCounterVec(prometheus.CounterOpts{
		Name: "sallyport_decisions_total", Help: "Calls by what was decided: allowed, denied or held.",
	}, []string{"decision"})
	calls = promauto.NewCounterVec(prometheus.CounterOpts{
		Name: "sallyport_calls_total", Help: "Calls by their server and how they ended.",
	}, []string{"tenant", "server", "outcome"})

	allEndings = []string{
		endings.Answered, endings.ToolError, endings.NotSent, endings.Unknown, endings.LetThrough, terms.Denied, terms.Held, fault,
	}
	labelled = serverLabels{seen: map[serverLabel]bool{}}
)

type serverLabel struct{ tenant, server string }

type serverLabels struct {
	mu   sync.Mutex
	seen map[serverLabel]bool
}

// admit returns the label under which a server is counted. A new one starts each series at zero, so that its first failure is a rise.
func (l *serverLabels) admit(label serverLabel) serverLabel {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.seen[label] && len(l.seen) >= maxServerLabels {
		label = serverLabel{"(other)", "(other)"}
	}
	if !l.seen[label] {
		l.seen[label] = true
		for _, ending := range allEndings {
			calls.WithLabelValues(label.tenant, label.server, ending)
		}
	}
	return label
}

// countEnding takes a registered server's name, or "". It is never given a name that a caller has made up.
func countEnding(ctx context.Context, server, ending string) {
	label := labelled.admit(serverLabel{rpc.Tenant(ctx), server})
	calls.WithLabelValues(label.tenant, label.server, ending).Inc()
}

// observeDecision leaves the reason out of the span, since that can quote what a rule saw.
func observeDecision(ctx context.Context, row *auditv1.Record) {
	decisions.WithLabelValues(row.Decision).Inc()
	span := trace.SpanFromContext(ctx)
	if !span.IsRecording() {
		return
	}
	span.SetAttributes(
		attribute.String("sallyport.tenant", rpc.Tenant(ctx)),
		attribute.String("sallyport.caller", rpc.Label(ctx)),
		attribute.String("sallyport.person", rpc.Caller(ctx).GetPerson()),
		attribute.String("sallyport.decision", row.Decision),
		attribute.String("sallyport.policy", row.Policy),
		attribute.StringSlice("sallyport.rules", row.Rules),
		attribute.String("sallyport.approval", row.ApprovalRef),
	)
}

func observeOutcome(ctx context.Context, row *auditv1.Record) {
	ending := endings.OfOutcome(row).Term
	countEnding(ctx, row.Server, ending)
	if row.Event == terms.Failed {
		slog.WarnContext(ctx, "a call got no answer", "tenant", rpc.Tenant(ctx), "server", row.Server, "outcome", ending, "call", row.CallId)
	}
}
