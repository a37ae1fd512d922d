// Package steps times the steps of a call, each as a span and in a histogram.
package steps

import (
	"context"
	"time"

	"connectrpc.com/connect/v2"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"go.opentelemetry.io/otel/codes"

	"github.com/sallyport-mcp/sallyport/pkg/telemetry"
)

var seconds = promauto.NewHistogramVec(prometheus.HistogramOpts{
	Name: "sallyport_step_seconds", Help: "The time that each step of a call takes.", Buckets: prometheus.ExponentialBuckets(0.0001, 3, 14),
}, []string{"step"})

// Do runs a step.
func Do[T any](ctx context.Context, name string, step func(context.Context) (T, error)) (T, error) {
	ctx, span := telemetry.ExportedSpan(ctx, name)
	defer span.End()
	began := time.Now()
	result, err := step(ctx)
	seconds.WithLabelValues(name).Observe(time.Since(began).Seconds())
	if code := connect.CodeOf(err); err != nil && code != connect.CodeUnknown {
		span.SetStatus(codes.Error, code.String())
	}
	return result, err
}
