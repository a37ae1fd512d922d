// Package pipeline is the way of a call, from its name and arguments to its reply.
//
// A call passes five phases, each in a file of its name: load, judge, commit, run and settle. Each hands the next a type
// that holds the one before, so no phase can read what a later one learns. A call that does not get to run ends in stop.go.
package pipeline

import (
	"context"
	"errors"
	"strings"
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"

	commonv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/common/v1"
	policyv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/policy/v1"
	"github.com/sallyport-mcp/sallyport/pkg/calllimit"
	"github.com/sallyport-mcp/sallyport/pkg/seal"
	"github.com/sallyport-mcp/sallyport/pkg/serverdef"
	"github.com/sallyport-mcp/sallyport/services/gateway/internal/peers"
	"github.com/sallyport-mcp/sallyport/services/gateway/internal/snapshot"
	"github.com/sallyport-mcp/sallyport/services/gateway/internal/streams"
	"github.com/sallyport-mcp/sallyport/services/internal/budget"
	"github.com/sallyport-mcp/sallyport/services/internal/flight"
)

// Config is what the pipeline needs.
type Config struct {
	// Room, if there is one, returns why no call may add to the database's disk.
	Room func() error

	Peers *peers.Peers
	// Snapshots may be provisional. What must never be, reads from Live.
	Snapshots, Live snapshot.Source
	Proxy           Proxy
	Counters        Counters
	Turns           Turns
	// Parked is told of each call that waits for a later request of a token.
	Parked func(ctx context.Context, token, handle string)
	// Alone says that the gateway has no replicas.
	Alone bool
	// Key keys the digests of arguments, and seals permits.
	Key               seal.Key
	RefusalsPerMinute int
	// MaxRequest, in bytes, bounds the reply that a broker can leave with a ticket.
	MaxRequest int
	// PublicURL is where people reach the console.
	PublicURL string
}

// Proxy sends a call to its server, once.
type Proxy interface {
	Do(context.Context, streams.Call) flight.Outcome
}

// Counters is implemented by counters.Redis.
type Counters interface {
	AddInMinute(ctx context.Context, name string, amount int) (int, error)
	TakeLimits(context.Context, calllimit.Call, []*policyv1.RuleLimit) (refusal string, _ error)
	RefundLimits(context.Context, calllimit.Call, []*policyv1.RuleLimit) error
}

// Turns is implemented by turns.Queue.
type Turns interface {
	Take(ctx context.Context, name string, limit int32) (release func(), _ error)
}

// Pipeline runs calls.
type Pipeline struct {
	Config
	// serving ends when the gateway starts to drain.
	serving  context.Context
	tower    flight.Tower
	recorder *flight.Recorder
	// stored is the memory for the large arguments and replies that tickets hand to requests.
	stored *budget.Budget
	// running counts the calls that have been sent, and are not yet settled.
	running sync.WaitGroup
	lessons *lru.Cache[lesson, struct{}]
	// digestKeys holds each tenant's seal.Key for the digests of arguments.
	digestKeys sync.Map
}

// New returns a pipeline that stops making callers wait when ctx ends.
func New(ctx context.Context, config Config) *Pipeline {
	lessons, _ := lru.New[lesson, struct{}](maxLessons) // only a size below one fails
	return &Pipeline{
		Config: config, serving: ctx, tower: flight.Tower{Parked: config.Parked}, recorder: flight.NewRecorder(context.WithoutCancel(ctx)),
		stored: budget.New(storedBudget), lessons: lessons,
	}
}

// Call answers a request, which may be a stateless client's repeat of an earlier one. ctx acts for whom the source of
// snapshots named, and must end once the reply is written. The error is a snapshot.Rejected, or ErrKept.
func (p *Pipeline) Call(ctx context.Context, req Request) (*commonv1.Reply, error) {
	switch state := req.Client.State; {
	case strings.HasPrefix(state, approvalPrefix):
		return p.afterLink(ctx, req), nil
	case strings.HasPrefix(state, loginPrefix):
		return p.afterLoginLink(ctx, req)
	case state != "":
		return p.tower.Proceed(ctx, req.visitor(ctx)), nil
	}
	return p.take(ctx, p.newCall(ctx, req))
}

// ErrKept ends a call that was given to any replica, and whose server has since become a kept one. Nothing of the call shows.
var ErrKept = errors.New("the server has just become a kept one, and nothing ran; try again")

// errAgain ends an attempt of which nothing shows. The call starts again, on a current snapshot.
var errAgain = errors.New("the call must be judged again")

func (p *Pipeline) take(ctx context.Context, c *call) (*commonv1.Reply, error) {
	defer c.turn.release()
	for current := c.Traced; ; current = true {
		reply, err := p.attempt(ctx, c, current)
		if !errors.Is(err, errAgain) {
			return reply, err
		}
	}
}

// attempt takes a call through the phases. Whatever goes wrong before it has committed, it does not run.
func (p *Pipeline) attempt(ctx context.Context, c *call, current bool) (*commonv1.Reply, error) {
	l, err := p.load(ctx, p.Snapshots, c, current)
	if l == nil {
		return nil, err
	}
	ctx = l.actingFor(ctx)
	if refusal := p.refuseWithoutRoom(ctx, l); refusal != nil {
		return refusal, nil
	}
	if err != nil {
		return p.stop(ctx, &judged{loaded: l}, err)
	}
	if c.AnyReplica && serverdef.Kept(l.definition()) {
		return nil, ErrKept
	}
	j, err := p.judge(ctx, l)
	if err != nil {
		return p.stop(ctx, j, err)
	}
	sure, err := p.commit(ctx, j)
	if err != nil {
		return p.stop(ctx, j, err)
	}
	return p.runnerFor(ctx, sure).run(ctx, sure), nil // which settles it too
}

// Flush waits for the calls in flight and their outcome rows, until ctx ends.
func (p *Pipeline) Flush(ctx context.Context) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		p.running.Wait()
		p.Peers.Learning.Await(ctx, "")
		p.recorder.Wait()
		p.Peers.Journal.Flush()
	}()
	select {
	case <-done:
	case <-ctx.Done():
	}
}
