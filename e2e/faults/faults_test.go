// Package faults_test drives calls, votes and revocations at a deployment while its processes are killed or frozen, and then checks the promises.
package faults_test

import (
	"cmp"
	"context"
	"flag"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sallyport-mcp/sallyport/e2e/fixtures/toolserver"
	"github.com/sallyport-mcp/sallyport/e2e/internal/harness"
	"github.com/sallyport-mcp/sallyport/e2e/internal/history"
)

// mostVictims is how many a split deployment has.
const mostVictims = 9

// freezes are how long a process is stopped: for longer than a ticket's lease, and at times for longer than a write waits.
var freezes = []time.Duration{3 * time.Second, 3 * time.Second, 3 * time.Second, 17 * time.Second}

var (
	seed  = flag.Uint64("seed", 1, "what the clients' choices and the order of kills follow from")
	kills = flag.Int("kills", mostVictims, "how many processes to kill or freeze")
)

func TestMain(m *testing.M) { os.Exit(harness.Main(m)) }

func TestNoPromiseIsBrokenByACrash(t *testing.T) {
	for shape, victims := range map[string][]string{
		"--split=true":  {"gateway", "workflow", "audit", "proxy", "broker", "postgres", "redis", "frozen postgres", "frozen gateway"},
		"--split=false": {"proxy", "postgres", "redis", "frozen postgres"},
	} {
		t.Run(shape, func(t *testing.T) {
			d := harness.Start(t, harness.Options{Args: []string{shape, "--ticket-lease=2s", "--max-refusals=1000000", "--max-open-tickets=1000000"}})
			d.Unbalance()
			s := newStorm(t, d)

			ctx, stop := context.WithCancel(t.Context())
			var clients sync.WaitGroup
			defer clients.Wait()
			defer stop()
			for i := range 6 {
				c := &client{storm: s, Rand: rand.New(rand.NewPCG(*seed, uint64(i))), name: strconv.Itoa(i)}
				clients.Go(func() {
					for ; ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
						if i == 0 {
							s.desk.act(c)
						} else {
							c.act()
						}
					}
				})
			}
			order := rand.New(rand.NewPCG(*seed, 99))
			steady := &client{storm: s, Rand: rand.New(rand.NewPCG(*seed, 98)), name: "steady", patient: true}
			for i := range *kills * len(victims) / mostVictims {
				if i%len(victims) == 0 {
					order.Shuffle(len(victims), func(a, b int) { victims[a], victims[b] = victims[b], victims[a] })
				}
				s.untilProgress(t)
				s.since = time.Now()
				name := victims[i%len(victims)]
				if name, frozen := strings.CutPrefix(name, "frozen "); frozen {
					thaw := d.Child(name).Freeze(t)
					time.Sleep(freezes[i/len(victims)%len(freezes)])
					thaw()
					s.untilSettled(t)
					continue
				}
				if name == "broker" {
					s.desk.machine.Kill()
					s.desk.machine.Start()
					continue
				}
				victim := d.Child(name)
				kill := func() { victim.Signal(t, syscall.SIGKILL) }
				if name == "audit" {
					steady.duringACall(t, kill)
				} else {
					kill()
				}
				harness.Until(t, name+" is back", func() bool { return d.Child(name) != victim && d.Ready() })
				if name == "audit" {
					s.untilSettled(t)
				}
			}
			s.untilProgress(t)
			stop()
			clients.Wait()
			// The others' tickets and withdrawals keep emptying the cache, which would hide a mark that does not.
			for range 10 {
				steady.converse()
			}
			// A proxy that starts ends the sandboxes of the one before it, which would hide those that outlive their calls.
			steady.work("boxed__fork")
			s.check(t)
		})
	}
}

func newStorm(t *testing.T, d *harness.Deployment) *storm {
	s := &storm{
		Tenant: d.Tenant(t), gateways: []string{d.URL, cmp.Or(d.Replica, d.URL)}, waiting: make(chan chan struct{}),
		history: history.History{Calls: map[string]*history.Call{}, Allowed: map[string]time.Time{}, Withdrawn: map[string]time.Time{}},
	}
	receive := func(_ context.Context, req toolserver.Request) (string, error) { //nolint:unparam // it is a toolserver.Handler
		s.mu.Lock()
		call := s.history.Calls[req.Arg("call").Str]
		call.Received = append(call.Received, time.Now())
		s.mu.Unlock()
		time.Sleep(10 * time.Millisecond) // so that some kills fall between the effect and its result
		return toolserver.Text("done"), nil
	}
	wait := func(ctx context.Context, req toolserver.Request) (string, error) {
		answer, err := receive(ctx, req)
		release := make(chan struct{})
		select {
		case s.waiting <- release:
			<-release
		case <-ctx.Done():
		}
		return answer, err
	}
	bank := s.Remote("bank", toolserver.Stateless, func(server *toolserver.Server) {
		server.Tools = []toolserver.Tool{toolserver.Define("wait", "", wait)}
		for _, name := range []string{"work", "pay", "read", "send"} {
			server.Tools = append(server.Tools, toolserver.Define(name, "", receive))
		}
	})
	s.boxed = s.Launched("boxed", toolserver.Stateful)
	s.boxed.Release()
	s.Apply(`
servers: [{<bank>}, {name: kept, url: "` + bank.URL + `", lifetime: task}, {<boxed>}, {name: laptop, broker: true}]
agents: [{name: coder, owner: admin, servers: [bank, kept, boxed, laptop]}]
rules:
  - {name: all, effect: allow}
  - {name: ask, tool: [pay, transfer], effect: needs_approval}
  - {name: marked, tool: send, when: '"untrusted" in conversation.marks', effect: deny}
labels: [{name: outside, tool: read, marks: [untrusted]}]
workflows: [{name: dry, draft: true, tasks: [{name: a, tools: [bank/work]}], mocks: [{tool: bank/work, responses: [{text: mocked}]}]}]`)
	s.desk = desk{machine: s.Machine(), server: s.Launched("laptop", toolserver.Stateful)}
	s.desk.machine.Connect("coder", "laptop", append([]string{"--"}, s.desk.server.Command...)...)
	s.desk.machine.Start()
	session := s.SessionOf(s.List("run", "start", "dry")[0])
	session.Start("a")
	s.agent, s.session = s.Agent("coder"), session.Client
	return s
}

// count returns how many calls have been received: all, and those on tickets.
func (s *storm) count() (all, tickets int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, call := range s.history.Calls {
		all, tickets = all+len(call.Received), tickets+min(len(call.Received), len(call.Ticket))
	}
	return all, tickets
}

// untilProgress makes sure that each kill meets a deployment which is at work again.
func (s *storm) untilProgress(t *testing.T) {
	all, tickets := s.count()
	harness.Until(t, "more calls and tickets have run", func() bool {
		nowAll, nowTickets := s.count()
		return nowAll >= all+10 && nowTickets >= tickets+2
	})
}

// untilSettled follows a freeze or the end of the audit service, which lose nothing: each call that the server received around it must get its outcome in the log.
func (s *storm) untilSettled(t *testing.T) {
	s.untilProgress(t)
	received := map[string]bool{}
	s.mu.Lock()
	for _, call := range s.history.Calls {
		for _, trace := range call.Traces {
			received[trace] = len(call.Received) > 0 && call.Received[0].After(s.since.Add(-20*time.Millisecond))
		}
	}
	s.mu.Unlock()
	var traces []string
	for trace, wasReceived := range received {
		if wasReceived {
			traces = append(traces, trace)
		}
	}
	db := s.SQL(t)
	defer db.Close(t.Context())
	// A failure here ends nothing, so that the later checks can name its cause.
	unsettled := 1
	for deadline := time.Now().Add(harness.Patience); unsettled > 0 && time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		require.NoError(t, db.QueryRow(t.Context(), `
			WITH recent AS MATERIALIZED (SELECT id, body FROM audit.records WHERE at > $2)
			SELECT count(*) FROM (
				SELECT id::text FROM recent WHERE body ->> 'decision' = 'allowed' AND body ->> 'trace_id' = ANY($1)
				EXCEPT SELECT body ->> 'call_id' FROM recent WHERE body ->> 'kind' = 'outcome') calls`,
			traces, s.since.Add(-2*time.Minute)).Scan(&unsettled))
	}
	assert.Zero(t, unsettled, "it is not so that each call that ran has its outcome")
}

func (s *storm) check(t *testing.T) {
	harness.Until(t, "no sandbox is left", func() bool { return len(harness.Marked(s.boxed.Dir)) == 0 })
	s.Must("audit", "checkpoint")
	verify := s.Command(s.Admin, "audit", "verify")
	verify.Slow = true
	verify.Run(t).OK(t)
	assert.NotEmpty(t, s.desk.server.Calls())
	rows, calls := s.Decided("allowed"), append(s.boxed.Calls(), s.desk.server.Calls()...)
	all, tickets := s.count()

	s.mu.Lock()
	defer s.mu.Unlock()
	for _, row := range rows {
		if s.history.Allowed[row.TraceId] = row.At.AsTime(); row.Server == "laptop" {
			s.desk.claim(row)
		}
	}
	// A launched server's journal has no times, so for its calls this shows only that the row is there.
	for _, req := range calls {
		call := s.history.Calls[req.Arg("call").Str]
		call.Received = append(call.Received, time.Now())
	}
	for _, broken := range s.history.Check() {
		t.Error(broken)
	}
	assert.NotEmpty(t, s.history.Withdrawn)
	afterMark := 0
	for _, call := range s.history.Calls {
		if call.AfterMark {
			afterMark++
		}
	}
	assert.Positive(t, afterMark)
	t.Logf("seed %d: %d calls made, %d received, %d of them on tickets, %d withdrawals, %d calls after a mark",
		*seed, len(s.history.Calls), all+len(calls), tickets, len(s.history.Withdrawn), afterMark)
}
