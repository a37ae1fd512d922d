package rpc

import (
	"bytes"
	"context"
	"io"
	"net/http"
)

type everyKey struct{}

// ToEveryReplica makes a unary request go to each replica, and fail if one of them does.
// It is for rare requests about a replica's own disk.
func ToEveryReplica(ctx context.Context) context.Context {
	return context.WithValue(ctx, everyKey{}, true)
}

// doOnEvery tries them all, and returns the first failure, or else the last answer.
func (r *Replicas) doOnEvery(req *http.Request) (kept *http.Response, failure error) {
	defer req.Body.Close()
	keep := func(res *http.Response, err error) {
		if failure == nil && (kept == nil || kept.StatusCode == http.StatusOK) {
			kept, failure = res, err
		}
	}
	for _, address := range r.addresses {
		found, err := resolve(req.Context(), address)
		if err != nil {
			keep(nil, err)
		}
		for _, address := range found {
			keep(r.doOn(req, address)) //nolint:bodyclose // it is in memory
		}
	}
	return kept, failure
}

// doOn sends a copy of a request on a connection of its own, and reads all of the answer.
func (r *Replicas) doOn(req *http.Request, address string) (*http.Response, error) {
	dialling, cancel := context.WithTimeout(req.Context(), dialTimeout)
	defer cancel()
	conn, err := r.dialer.NewClientConn(dialling, "https", address)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	req = req.Clone(req.Context())
	if req.Body, err = req.GetBody(); err != nil {
		return nil, err
	}
	res, err := conn.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	defer res.Body.Close()
	answer, err := io.ReadAll(io.LimitReader(res.Body, MaxMessage))
	whole := *res
	whole.Body = io.NopCloser(bytes.NewReader(answer))
	return &whole, err
}
