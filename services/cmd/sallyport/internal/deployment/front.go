package deployment

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"connectrpc.com/connect/v2"

	"github.com/sallyport-mcp/sallyport/pkg/rpc"
	"github.com/sallyport-mcp/sallyport/services/console"
	"github.com/sallyport-mcp/sallyport/services/gateway"
)

// drainTime is how long calls in flight have to finish after SIGTERM.
const drainTime = 20 * time.Second

// FrontOptions says where the gateway meets the world.
type FrontOptions struct {
	Listen, PublicURL string
	// TLSCert and TLSKey are PEM files. They are read at each handshake, so replacing them needs no restart.
	TLSCert, TLSKey string
}

// front is the gateway's public listener.
type front struct {
	url   string
	hosts []string
	// Until there is a gateway it says so, and does not leave a probe hanging.
	gateway atomic.Pointer[gateway.Gateway]
	served  chan error
}

// openFront serves until ctx ends, and then drains.
func openFront(ctx context.Context, options FrontOptions) (*front, error) {
	f := &front{served: make(chan error, 1)}
	web := &http.Server{
		Handler: f, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute, Protocols: new(http.Protocols),
		ErrorLog: slog.NewLogLogger(slog.Default().Handler(), slog.LevelWarn),
	}
	web.Protocols.SetHTTP1(true)
	web.Protocols.SetHTTP2(true)
	web.Protocols.SetUnencryptedHTTP2(true)
	serve, scheme := web.Serve, "http"
	if options.TLSCert+options.TLSKey != "" {
		web.TLSConfig = &tls.Config{GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
			pair, err := tls.LoadX509KeyPair(options.TLSCert, options.TLSKey)
			return &pair, err
		}}
		if _, err := web.TLSConfig.GetCertificate(nil); err != nil {
			return nil, fmt.Errorf("--tls-cert and --tls-key must name a certificate and its key, in PEM: %w", err)
		}
		watchCertificate("public", options.TLSCert, options.TLSKey)
		serve, scheme = func(listener net.Listener) error { return web.ServeTLS(listener, "", "") }, "https"
	}
	listener, err := net.Listen("tcp", options.Listen)
	if err != nil {
		return nil, fmt.Errorf("%w; choose another address with --listen", err)
	}
	go func() { f.served <- rpc.RunServer(ctx, web, drainTime, func() error { return serve(listener) }) }()
	return f, f.name(options, scheme, listener.Addr().(*net.TCPAddr))
}

func (f *front) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if ready := f.gateway.Load(); ready != nil {
		ready.ServeHTTP(w, r)
		return
	}
	http.Error(w, "Sallyport is starting", http.StatusServiceUnavailable)
}

// name sets the URL to show, and the host names that requests may carry.
func (f *front) name(options FrontOptions, scheme string, bound *net.TCPAddr) error {
	if named, _, err := net.SplitHostPort(options.Listen); err == nil && named != "" {
		f.hosts = append(f.hosts, strings.ToLower(named))
	}
	if options.PublicURL != "" {
		parsed, err := url.Parse(options.PublicURL)
		if err != nil || parsed.Scheme != "http" && parsed.Scheme != "https" || parsed.Hostname() == "" {
			return errors.New("--public-url must be a URL such as https://sallyport.example.com")
		}
		f.url, f.hosts = strings.TrimRight(options.PublicURL, "/"), append(f.hosts, strings.ToLower(parsed.Hostname()))
		return nil
	}
	if bound.IP.IsUnspecified() {
		bound = &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: bound.Port}
	}
	f.url = scheme + "://" + bound.String()
	return nil
}

// newGateway returns a gateway for this front. replica is nil if it is the only one.
func (f *front) newGateway(ctx context.Context, m means, transports map[string]connect.Transport, replica *gateway.Replica) (*gateway.Gateway, error) {
	guards, err := m.guards()
	if err := cmp.Or(err, m.checkArchives()); err != nil {
		return nil, err
	}
	return gateway.New(ctx, gateway.Config{
		Transports: transports, Redis: m.redis, Bell: m.bell, Key: m.key, PublicURL: f.url, Hosts: f.hosts, Limits: m.Limits, Replica: replica,
		Console: func(api connect.Transport, publicURL string) http.Handler {
			return console.NewWithReceipts(api, publicURL, m.redis)
		},
		Private: guards, NoClientDocuments: m.NoClientDocuments, AuditRetention: m.AuditRetention, AuditArchives: m.AuditArchives, Room: m.room,
	})
}

// serve lets requests in, and returns when the listener has drained and the last outcomes are recorded.
func (f *front) serve(ctx context.Context, ready *gateway.Gateway, announce func()) error {
	f.gateway.Store(ready)
	slog.InfoContext(ctx, "serving", "url", f.url)
	announce()
	err := <-f.served
	flushing, cancel := context.WithTimeout(context.WithoutCancel(ctx), 3*time.Second)
	defer cancel()
	ready.Flush(flushing)
	return err
}
