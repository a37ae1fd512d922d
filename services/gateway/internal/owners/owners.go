// Package owners notes in Redis which gateway replica holds what cannot move: a token's sessions and kept servers,
// or a call that waits for an answer. The other replicas forward requests to it.
//
// A note counts only while its replica renews its lease. Nothing here gives authority: the owner checks every request itself.
package owners

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sallyport-mcp/sallyport/pkg/telemetry"
)

const (
	lease = 10 * time.Second
	// noteLife outlasts anything that a note is about, since each use renews it.
	noteLife = 24 * time.Hour
	prefix   = "sallyport:owner:"
)

// Owners is one replica's view. A nil Owners is that of a gateway which runs alone.
type Owners struct {
	redis *redis.Client
	// self is the address at which the others reach this replica. life tells it from an earlier process there.
	self, life string
	transport  *http.Transport
	buffers    buffers
}

// buffers implements httputil.BufferPool.
type buffers struct{ pool sync.Pool }

const bufferSize = 32 << 10

func (b *buffers) Get() []byte {
	if spare, ok := b.pool.Get().(*[bufferSize]byte); ok {
		return spare[:]
	}
	return make([]byte, bufferSize)
}

func (b *buffers) Put(used []byte) { b.pool.Put((*[bufferSize]byte)(used)) }

// New returns the view of the replica at self. It owns nothing until Renew runs.
func New(client *redis.Client, self string, config *tls.Config) *Owners {
	return &Owners{redis: client, self: self, life: rand.Text(), transport: &http.Transport{
		DialContext: (&net.Dialer{Timeout: 2 * time.Second}).DialContext, TLSClientConfig: config, TLSHandshakeTimeout: 5 * time.Second,
		ForceAttemptHTTP2: true, HTTP2: &http.HTTP2Config{SendPingTimeout: 5 * time.Second, PingTimeout: lease},
	}}
}

// Renew keeps the replica's lease until ctx ends.
func (o *Owners) Renew(ctx context.Context) {
	for ctx.Err() == nil {
		o.redis.Set(ctx, prefix+"lease:"+o.self, o.life, lease)
		select {
		case <-ctx.Done():
		case <-time.After(lease / 4):
		}
	}
}

// The arguments are this replica, one that is known to be dead, whether to claim, and the two lifetimes.
var find = redis.NewScript(`
local owner = redis.call("GET", KEYS[1])
if not (owner and owner ~= ARGV[2] and redis.call("EXISTS", "` + prefix + `lease:" .. owner) == 1) then
  if ARGV[3] == "0" then return ARGV[1] end
  owner = ARGV[1]
  redis.call("SET", "` + prefix + `lease:" .. owner, "", "EX", ARGV[5])
end
redis.call("SET", KEYS[1], owner, "EX", ARGV[4])
return owner`)

// Key names something that one replica holds. With Claim, it falls to whoever asks when it has no living owner.
type Key struct {
	Name  string
	Claim bool
}

// Token is the key of a token's sessions and kept servers.
func Token(id string) Key { return Key{"token:" + id, true} }

// Handle is the key of a call that waits for a later request of a token.
func Handle(token, handle string) Key {
	return Key{Name: fmt.Sprintf("call:%s:%x", token, sha256.Sum256([]byte(handle)))}
}

// Note makes this replica the owner. If that fails, only requests that come here find the thing.
func (o *Owners) Note(ctx context.Context, key Key) {
	if o != nil {
		o.redis.Set(ctx, prefix+key.Name, o.self, noteLife)
	}
}

// Keep notes that this process keeps a server, and reports whether another had kept it and never let it go.
func (o *Owners) Keep(ctx context.Context, name string) (lost bool) {
	if o == nil {
		return false
	}
	before := o.redis.SetArgs(ctx, prefix+"kept:"+name, o.life, redis.SetArgs{TTL: noteLife, Get: true}).Val()
	return before != "" && before != o.life
}

// LetGo undoes Keep.
func (o *Owners) LetGo(ctx context.Context, name string) {
	if o != nil {
		o.redis.Del(ctx, prefix+"kept:"+name)
	}
}

// ErrDied is the error of a request whose owner failed after it may have had the request.
var ErrDied = errors.New("the gateway replica that had this request died, so its outcome is unknown; check before you send it again")

// Forward has the owner answer a request, unless that is this replica. An owner that takes no connection counts as dead.
// After ErrDied, part of an answer may have been written.
func (o *Owners) Forward(w http.ResponseWriter, r *http.Request, body []byte, key Key) (forwarded bool, err error) {
	for dead, attempts := "", 3; attempts > 0; attempts-- {
		owner, err := find.Run(r.Context(), o.redis, []string{prefix + key.Name},
			o.self, dead, key.Claim, noteLife.Seconds(), lease.Seconds()).Text()
		if err != nil || owner == o.self {
			return false, err
		}
		err = o.pass(w, r, body, owner)
		if dialling, ok := errors.AsType[*net.OpError](err); ok && dialling.Op == "dial" {
			dead = owner
		} else if err != nil {
			return true, ErrDied
		} else {
			return true, nil
		}
	}
	return false, errors.New("no replica that owns it can be reached")
}

func (o *Owners) pass(w http.ResponseWriter, r *http.Request, body []byte, owner string) (err error) {
	// The proxy panics with ErrAbortHandler when an answer breaks off.
	defer func() {
		if cause := recover(); cause == http.ErrAbortHandler { //nolint:errorlint // it is a panic's value
			err = ErrDied
		} else if cause != nil {
			panic(cause)
		}
	}()
	r.Body = io.NopCloser(bytes.NewReader(body))
	(&httputil.ReverseProxy{
		Transport: o.transport, BufferPool: &o.buffers, ErrorLog: slog.NewLogLogger(slog.Default().Handler(), slog.LevelDebug),
		ErrorHandler: func(_ http.ResponseWriter, _ *http.Request, failure error) { err = failure },
		Rewrite: func(request *httputil.ProxyRequest) {
			request.SetURL(&url.URL{Scheme: "https", Host: owner})
			for name, value := range telemetry.Carry(r.Context()) {
				request.Out.Header.Set(name, value)
			}
		},
	}).ServeHTTP(w, r)
	return err
}
