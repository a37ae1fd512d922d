// Package telemetry sets up traces and structured logs. Neither may ever be given a secret or a tool's arguments.
package telemetry

import (
	"cmp"
	"context"
	"crypto/rand"
	"log/slog"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/sallyport-mcp/sallyport/pkg/buildinfo"
)

var exporting atomic.Bool

// Start installs the process's logger and tracer. Spans are exported by OTLP when the standard
// OTEL_* variables name an endpoint. Without one, a call still gets a trace id for its log lines and audit rows.
func Start(ctx context.Context, service string, level slog.Level) (stop func(), err error) {
	handler := slog.NewJSONHandler(os.Stderr, &slog.HandlerOptions{Level: level})
	slog.SetDefault(slog.New(traceIDs{handler}).With("service", service))
	otel.SetTextMapPropagator(propagation.TraceContext{})
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { slog.Warn("exporting traces failed", "error", err) }))

	options := []sdktrace.TracerProviderOption{sdktrace.WithSampler(sdktrace.NeverSample())}
	off := strings.EqualFold(os.Getenv("OTEL_SDK_DISABLED"), "true") || os.Getenv("OTEL_TRACES_EXPORTER") == "none"
	if otlpSetting("ENDPOINT") != "" && !off {
		client := otlptracehttp.NewClient()
		if otlpSetting("PROTOCOL") == "grpc" {
			client = otlptracegrpc.NewClient()
		}
		exporter, err := otlptrace.New(ctx, client)
		if err != nil {
			return nil, err
		}
		self, err := resource.New(ctx, resource.WithHost(), resource.WithAttributes(
			attribute.String("service.name", "sallyport-"+service),
			attribute.String("service.version", buildinfo.Version()),
			attribute.String("service.instance.id", rand.Text()),
		), resource.WithFromEnv())
		if err != nil {
			return nil, err
		}
		options = []sdktrace.TracerProviderOption{sdktrace.WithBatcher(exporter), sdktrace.WithResource(self)}
		exporting.Store(true)
	}
	provider := sdktrace.NewTracerProvider(options...)
	otel.SetTracerProvider(provider)
	return func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 3*time.Second)
		defer cancel()
		_ = provider.Shutdown(ctx) // the error handler has logged it
	}, nil
}

func otlpSetting(name string) string {
	return cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_TRACES_"+name), os.Getenv("OTEL_EXPORTER_OTLP_"+name))
}

// Exporting reports whether spans go anywhere.
func Exporting() bool { return exporting.Load() }

var tracer = otel.Tracer("github.com/sallyport-mcp/sallyport")

// Span starts a span.
func Span(ctx context.Context, name string, options ...trace.SpanStartOption) (context.Context, trace.Span) {
	return tracer.Start(ctx, name, options...)
}

// ExportedSpan is Span for work that needs no trace id of its own. It starts nothing unless spans go somewhere.
func ExportedSpan(ctx context.Context, name string, options ...trace.SpanStartOption) (context.Context, trace.Span) {
	if !Exporting() {
		return ctx, trace.SpanFromContext(context.Background())
	}
	return Span(ctx, name, options...)
}

// TraceID returns the id of the context's trace, if it is in one.
func TraceID(ctx context.Context) string {
	if span := trace.SpanContextFromContext(ctx); span.HasTraceID() {
		return span.TraceID().String()
	}
	return ""
}

// Carry returns the context's trace as W3C fields.
func Carry(ctx context.Context) map[string]string {
	carrier := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, carrier)
	return carrier
}

// Resume returns a context in the trace that the W3C fields name, if they name one.
func Resume(ctx context.Context, fields map[string]string) context.Context {
	return propagation.TraceContext{}.Extract(ctx, propagation.MapCarrier(fields))
}

type traceIDs struct{ slog.Handler }

func (h traceIDs) Handle(ctx context.Context, record slog.Record) error {
	if id := TraceID(ctx); id != "" {
		record.AddAttrs(slog.String("trace_id", id))
	}
	return h.Handler.Handle(ctx, record)
}

func (h traceIDs) WithAttrs(attrs []slog.Attr) slog.Handler {
	return traceIDs{h.Handler.WithAttrs(attrs)}
}

func (h traceIDs) WithGroup(name string) slog.Handler { return traceIDs{h.Handler.WithGroup(name)} }
