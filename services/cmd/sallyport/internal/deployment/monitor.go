package deployment

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/pprof"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// monitor serves health, readiness and metrics in plain HTTP, if it is given an address.
// The process is ready from when the returned function is called, while that one's check passes, until ctx ends.
func (l *lifetime) monitor(ctx context.Context, address string) (readyIf func(check func(context.Context) error), err error) {
	var check atomic.Pointer[func(context.Context) error]
	readyIf = func(given func(context.Context) error) { check.Store(&given) }
	if address == "" {
		return readyIf, nil
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%w; choose another address with --monitor", err)
	}
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.Handler())
	mux.HandleFunc("GET /debug/pprof/profile", pprof.Profile)
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "alive\n") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, r *http.Request) {
		asking, cancel := context.WithTimeout(r.Context(), 2*time.Second)
		defer cancel()
		err := errors.New("it is starting or stopping")
		if passes := check.Load(); passes != nil && ctx.Err() == nil {
			err = (*passes)(asking)
		}
		if err != nil {
			http.Error(w, "not ready: "+err.Error(), http.StatusServiceUnavailable)
			return
		}
		_, _ = io.WriteString(w, "ready\n")
	})
	web := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second}
	go web.Serve(listener) //nolint:errcheck // it returns when it is closed
	l.onStop(func() { _ = web.Close() })
	slog.InfoContext(ctx, "monitoring", "url", "http://"+listener.Addr().String())
	return readyIf, nil
}

func always(context.Context) error { return nil }
