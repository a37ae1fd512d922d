package rpc

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connecthttp"

	"github.com/sallyport-mcp/sallyport/pkg/mtls"
)

const (
	// refreshInterval is how often names are looked up again, and missing replicas dialled, while there are requests.
	refreshInterval = time.Second
	dialTimeout     = 5 * time.Second
)

// Unreachable is the error of a request that was not sent, because no replica of its service took a connection.
type Unreachable struct {
	Service string
	cause   error
}

func (u Unreachable) Error() string {
	return fmt.Sprintf("no replica of the %s service can be reached: %v", u.Service, u.cause)
}

// Replicas is a transport that spreads requests over the replicas of one service, in turn.
// It sends only on connections that are open already, so a dead replica costs no more than the requests that it had.
type Replicas struct {
	connect.Transport
	service   string
	addresses []string
	dialer    *http.Transport

	mu        sync.Mutex
	open      []replica
	turn      int
	refreshed time.Time
	// refreshing is set during a refresh, and is done once that has opened a connection or has ended.
	refreshing context.Context
	cause      error
}

type replica struct {
	address string
	conn    *http.ClientConn
}

// OverTLS returns a transport to a service. Each address is a HOST:PORT, and a host stands for every address that it resolves to.
func OverTLS(service string, config *tls.Config, addresses ...string) *Replicas {
	dialer := &http.Transport{DialContext: dialGathering, TLSClientConfig: config, HTTP2: liveness, Protocols: new(http.Protocols)}
	r := &Replicas{service: service, addresses: addresses, dialer: dialer}
	r.dialer.Protocols.SetHTTP2(true)
	r.Transport = connecthttp.NewTransport(r, "https://"+mtls.DNSName(service),
		connecthttp.WithReadMaxBytes(MaxMessage), connecthttp.WithCompressors())
	return r
}

type repeatableKey struct{}

// NewClientStream implements connect.Transport.
func (r *Replicas) NewClientStream(ctx context.Context, spec connect.Spec) (connect.ClientStream, error) {
	if spec.StreamType == connect.StreamTypeUnary && spec.IdempotencyLevel != connect.IdempotencyUnknown {
		ctx = context.WithValue(ctx, repeatableKey{}, true)
	}
	return r.Transport.NewClientStream(ctx, spec)
}

// Do sends a request. If its replica fails before it answers, only an RPC that is declared idempotent is sent to another.
func (r *Replicas) Do(req *http.Request) (*http.Response, error) {
	if req.Context().Value(everyKey{}) != nil {
		return r.doOnEvery(req)
	}
	if req.Header.Get("Content-Type") == streamType {
		req = new(*req)
		req.Body = joinPrefixes(req.Body)
	}
	for attempt := 1; ; attempt++ {
		conn, err := r.reserve(req.Context())
		if err != nil {
			return nil, errors.Join(err, req.Body.Close())
		}
		res, err := conn.RoundTrip(req)
		if err == nil || attempt == 3 || req.Context().Err() != nil || req.Context().Value(repeatableKey{}) == nil {
			return res, err
		}
		req = req.Clone(req.Context())
		if req.Body, err = req.GetBody(); err != nil {
			return nil, err
		}
	}
}

// Ready returns nil if some replica has a connection open.
func (r *Replicas) Ready(ctx context.Context) error {
	conn, err := r.reserve(ctx)
	if err == nil {
		conn.Release()
	}
	return err
}

func (r *Replicas) reserve(ctx context.Context) (*http.ClientConn, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for waited := false; ; waited = true {
		conn := r.next()
		if conn == nil && waited {
			return nil, Unreachable{r.service, r.cause}
		}
		// A refresh that has opened its first connection is left to finish, unless that one has gone again.
		due := time.Since(r.refreshed) > refreshInterval
		if r.refreshing == nil && (due || conn == nil) || conn == nil && r.refreshing.Err() != nil {
			r.refresh()
		}
		if conn != nil {
			return conn, nil
		}
		refreshing := r.refreshing
		r.mu.Unlock()
		select {
		case <-refreshing.Done():
		case <-ctx.Done():
		}
		r.mu.Lock()
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
	}
}

// next reserves the connection whose turn it is, and drops those that are broken or draining.
func (r *Replicas) next() *http.ClientConn {
	for len(r.open) > 0 {
		r.turn = (r.turn + 1) % len(r.open)
		conn := r.open[r.turn].conn
		if conn.Reserve() == nil {
			return conn
		}
		r.open = slices.Delete(r.open, r.turn, r.turn+1)
		go func() {
			for conn.Err() == nil && conn.InFlight() > 0 {
				time.Sleep(refreshInterval)
			}
			_ = conn.Close()
		}()
	}
	return nil
}

// refresh starts to dial each replica that has no connection.
func (r *Replicas) refresh() {
	refreshing, release := context.WithCancel(context.Background())
	r.refreshing = refreshing
	go func() {
		ctx, cancel := context.WithTimeout(context.Background(), dialTimeout)
		defer cancel()
		var dials sync.WaitGroup
		for _, address := range r.addresses {
			dials.Go(func() {
				found, err := resolve(ctx, address)
				r.note(replica{}, err)
				for _, address := range found {
					dials.Go(func() {
						if r.dial(ctx, address) {
							release()
						}
					})
				}
			})
		}
		dials.Wait()
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.refreshing == refreshing {
			r.refreshing, r.refreshed = nil, time.Now()
		}
		release()
	}()
}

// resolve returns the address of each replica that a HOST:PORT stands for.
func resolve(ctx context.Context, address string) (found []string, _ error) {
	host, port, _ := net.SplitHostPort(address) // without a port there is no host, and that fails next
	hosts, err := net.DefaultResolver.LookupHost(ctx, host)
	for _, host := range hosts {
		found = append(found, net.JoinHostPort(host, port))
	}
	return found, err
}

func (r *Replicas) dial(ctx context.Context, address string) (opened bool) {
	r.mu.Lock()
	known := slices.ContainsFunc(r.open, func(other replica) bool { return other.address == address })
	r.mu.Unlock()
	if known {
		return false
	}
	conn, err := r.dialer.NewClientConn(ctx, "https", address)
	r.note(replica{address, conn}, err)
	return err == nil
}

func (r *Replicas) note(dialled replica, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err != nil {
		r.cause = err
	} else if dialled.conn != nil {
		r.open = append(r.open, dialled)
	}
}
