//go:build bench

// Package bench_test measures Sallyport beside a direct call, with everything on. It prints figures and fails only if a call does.
package bench_test

import (
	"bufio"
	"bytes"
	"crypto/ed25519"
	"errors"
	"flag"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sallyport-mcp/sallyport/e2e/fixtures/toolserver"
	"github.com/sallyport-mcp/sallyport/e2e/internal/harness"
	"github.com/sallyport-mcp/sallyport/gen/go/sallyport/audit/v1/auditv1connect"
	"github.com/sallyport-mcp/sallyport/gen/go/sallyport/policy/v1/policyv1connect"
	"github.com/sallyport-mcp/sallyport/gen/go/sallyport/registry/v1/registryv1connect"
	workflowv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/workflow/v1"
	"github.com/sallyport-mcp/sallyport/gen/go/sallyport/workflow/v1/workflowv1connect"
)

var (
	soak    = flag.Duration("soak", 10*time.Minute, "how long TestSoak keeps calling")
	profile = flag.String("profile", "", "write a CPU profile of up under load to this file")
)

func TestMain(m *testing.M) { os.Exit(harness.Main(m)) }

func report(what, format string, figures ...any) {
	fmt.Printf("%-46s "+format+"\n", append([]any{what}, figures...)...)
}

func upstream(t *testing.T, tools int) string {
	cmd := exec.CommandContext(t.Context(), harness.Program("cheapserver"), "-http", "-tools", strconv.Itoa(tools))
	printed, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })
	var url string
	_, err = fmt.Fscanln(printed, &url)
	require.NoError(t, err)
	return url
}

// stage is a deployment with the cheap server in front of one agent, under a CEL rule.
type stage struct {
	*harness.Tenant
	t             *testing.T
	direct, token string
}

func newStage(t *testing.T, args ...string) stage { return stageOf(t, "", args...) }

// stageOf takes the path of another build of Sallyport.
func stageOf(t *testing.T, binary string, args ...string) stage {
	d := harness.Start(t, harness.Options{Args: append(args, "--monitor=127.0.0.1:0"), Binary: binary, ClientBinary: binary})
	s := stage{Tenant: d.Tenant(t), t: t, direct: upstream(t, 1)}
	s.Apply(fmt.Sprintf(`
servers:
  - {name: kept, url: %[1]q, lifetime: task}
  - {name: fresh, url: %[1]q}
  - {name: held, url: %[1]q, lifetime: task}
  - {name: boxed, command: [%[2]q], mounts: [{path: %[2]q}]}
  - {name: keptbox, command: [%[2]q], mounts: [{path: %[2]q}], lifetime: task}
agents: [{name: coder, owner: admin, servers: [kept, fresh, held, boxed, keptbox]}]
rules:
  - {name: positive, tool: tool0, when: args.n > 0, effect: allow}
  - {name: ask, server: held, effect: needs_approval}`, s.direct, harness.Program("cheapserver")))
	s.token = s.Token("agent", "coder")
	return s
}

func (s stage) through(server, revision string) target {
	return aim(s.URL+"/mcp", s.Connect(s.token, "/mcp", revision), server+"__tool0")
}

func TestSpeed(t *testing.T) {
	s := newStage(t)
	direct := aim(s.direct, s.Connect("", "", toolserver.Stateless), "tool0")
	db := s.SQL(t)
	_, err := db.Exec(t.Context(), "CREATE TABLE public.floor (n int)")
	require.NoError(t, err)
	commit := alone(t, func() error {
		_, err := db.Exec(t.Context(), "INSERT INTO public.floor VALUES ($1)", 1)
		return err
	})
	public, private, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	signature := alone(t, func() error {
		require.True(t, ed25519.Verify(public, public, ed25519.Sign(private, public)))
		return nil
	})
	calls := []target{s.through("kept", harness.Eras[0]), s.through("kept", harness.Eras[1])}
	times := inTurns(alone(t, calls[0]), alone(t, calls[1]), alone(t, direct), commit, signature)
	rates := inTurns(together(t, calls[0]), together(t, calls[1]), together(t, direct))
	floor := 3*times[2] + times[3] + times[4]
	report("direct", "p50 %v, %d calls/s", times[2], rates[2])
	report("floor", "%v: three round trips, a commit of %v, a signature of %v", floor, times[3], times[4])
	for i, revision := range harness.Eras {
		report("lifetime: task, "+revision, "p50 %v (%.1f floors), %d calls/s (%.1f%% of direct)", times[i], float64(times[i])/float64(floor), rates[i], 100*float64(rates[i])/float64(rates[2]))
		report("  CPU for a call", "%s", cpuOfACall(t, s.Deployment, calls[i]))
	}
	report("  after that load", "%s", footprint(t, s.Deployment))
}

func TestProfile(t *testing.T) {
	if *profile == "" {
		t.Skip("give -profile FILE")
	}
	s := newStage(t)
	call, written := s.through("kept", toolserver.Stateless), make(chan error)
	go func() {
		written <- os.WriteFile(*profile, []byte(harness.Get(t, monitor(s.Deployment)+"/debug/pprof/profile?seconds=10").Body), 0o644)
	}()
	report("CPU for a call", "%s", cpuOfACall(t, s.Deployment, call))
	load(t, call, 32, 5*time.Second)
	require.NoError(t, <-written)
}

func TestFreshServers(t *testing.T) {
	s := newStage(t)
	fresh := s.through("fresh", toolserver.Stateless)
	report("lifetime: call, remote", "p50 %v, %d calls/s", p50(t, fresh), rate(t, fresh))

	launch := alone(t, func() error {
		cmd := exec.Command(harness.Program("cheapserver"))
		cmd.Stdin = strings.NewReader(`{"id":1,"method":"tools/call"}`)
		return cmd.Run()
	})
	times := inTurns(launch, alone(t, s.through("boxed", toolserver.Stateless)), alone(t, s.through("keptbox", toolserver.Stateless)))
	start, boxed, kept := times[0], times[1], times[2]
	report("a fresh sandbox adds", "%v: p50 %v, less %v when kept and %v for the server's own start", boxed-kept-start, boxed, kept, start)
}

// TestSpare calls the official filesystem server once a second.
func TestSpare(t *testing.T) {
	tenant := harness.Start(t, harness.Options{Env: harness.RegistrySettings()}).Tenant(t)
	const server = `command: [npx, -y, "@modelcontextprotocol/server-filesystem@2026.8.31", <dir>], mounts: [{path: <dir>}]`
	apply := tenant.Command(tenant.Admin, "apply", "-f", tenant.File(`
servers: [{name: cold, `+server+`}, {name: spare, spare: true, `+server+`}, {name: kept, lifetime: task, `+server+`}]
agents: [{name: coder, owner: admin, servers: [cold, spare, kept]}]
rules: [{name: all, effect: allow}]`))
	apply.Slow = true
	apply.Run(t).OK(t)
	coder := tenant.Connect(tenant.Token("agent", "coder"), "/mcp", toolserver.Stateful)
	arguments := fmt.Sprintf(`{"path":%q}`, harness.WriteFile(t, filepath.Join(tenant.Dir, "note.txt"), "note"))
	times := map[string][]time.Duration{}
	for range 12 {
		for _, name := range []string{"cold", "spare", "kept"} {
			time.Sleep(time.Second)
			began := time.Now()
			coder.Call(name+"__read_text_file", arguments).Ran()
			times[name] = append(times[name], time.Since(began).Round(100*time.Microsecond))
		}
	}
	report("the filesystem server", "p50 %v cold, %v with a spare, %v kept", median(times["cold"][1:]), median(times["spare"][1:]), median(times["kept"][1:]))
}

// TestLargeCalls reports the most memory that each kind of load takes.
func TestLargeCalls(t *testing.T) {
	numbers := `{"n":[` + strings.Repeat("1,", 3_500_000) + `1]}`
	for _, test := range []struct {
		name, tool, arguments string
		calls                 int
	}{
		{"denied arrays of 7 MB", "echo", numbers, 6},
		{"denied arrays of 7 MB", "echo", numbers, 200},
		{"allowed strings of 7 MB", "transfer", `{"memo":"` + strings.Repeat("x", 7_000_000) + `"}`, 100},
		{"results of 5 MB", "large", `{"bytes":5000000}`, 32},
		{"results of 30 MB", "large", `{"bytes":30000000}`, 50},
	} {
		t.Run(test.name, func(t *testing.T) {
			tenant := harness.Start(t, harness.Options{}).Tenant(t)
			tenant.Remote("bank", toolserver.Stateless)
			tenant.Apply(`
servers: [{<bank>}]
agents: [{name: coder, owner: admin, servers: [bank]}]
rules: [{name: all, effect: allow}, {name: never, tool: echo, when: size(args.n) > 0, effect: deny}]`)
			coder := tenant.Agent("coder")
			message := coder.ToolCall("bank__"+test.tool, test.arguments)
			var flights []*harness.Flight
			for range test.calls {
				flights = append(flights, coder.Go(message))
			}
			turnedAway := 0
			for _, flight := range flights {
				if flight.Err() != nil || flight.Wait().Status != http.StatusOK {
					turnedAway++
				}
			}
			report(fmt.Sprint(test.calls, " ", test.name), "up %d MB, proxy %d MB; %d turned away",
				tenant.Process().Megabytes("VmHWM"), tenant.Child("proxy").Megabytes("VmHWM"), turnedAway)
		})
	}
}

// TestIdleSessions opens 1,000 sessions, each with its stream.
func TestIdleSessions(t *testing.T) {
	s := newStage(t)
	before := s.Process().Megabytes("VmRSS")
	for range 10 {
		token := s.Token("agent", "coder")
		for range 100 {
			req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, s.URL+"/mcp", nil)
			require.NoError(t, err)
			req.Header = s.Connect(token, "/mcp", toolserver.Stateful).Post("").Header
			res, err := web.Do(req)
			require.NoError(t, err)
			require.Equal(t, http.StatusOK, res.StatusCode)
			defer res.Body.Close()
		}
	}
	time.Sleep(5 * time.Second)
	spent := cpu(s.Deployment)
	time.Sleep(time.Minute)
	now := cpu(s.Deployment)
	share := float64(now["up"]+now["postgres"]-spent["up"]-spent["postgres"]) / float64(time.Minute)
	report("1,000 idle sessions with open streams", "%d MB more, %.1f%% of a core", s.Process().Megabytes("VmRSS")-before, 100*share)
}

func TestWaking(t *testing.T) {
	s := newStage(t)
	coder := s.Connect(s.token, "/mcp", toolserver.Stateless)
	var times []time.Duration
	for i := range 21 {
		ref := coder.Call("held__tool0", fmt.Sprintf(`{"n":%d}`, i+1)).Held()
		waiting := coder.Go(coder.Resumption(ref, 45))
		time.Sleep(100 * time.Millisecond)
		began := time.Now()
		s.API(workflowv1connect.ApprovalServiceApproveProcedure, &workflowv1.ApproveRequest{Ref: ref}, &workflowv1.ApproveResponse{})
		waiting.Wait().Ran()
		times = append(times, time.Since(began).Round(time.Microsecond))
	}
	report("from sending a vote to the held call's result", "p50 %v, longest %v", median(times), slices.Max(times))
}

// TestBroker calls at the broker's socket, as the wrapper does, with one connection for each client.
func TestBroker(t *testing.T) {
	s := newStage(t)
	s.Apply(`{servers: [{name: laptop, broker: true}], agents: [{name: coder, owner: admin, servers: [laptop]}]}`)
	machine := s.Machine()
	machine.Connect("coder", "laptop", "--", harness.Program("cheapserver"))
	machine.Start()
	attached := make(chan *bufio.ReadWriter, 32)
	for range cap(attached) {
		conn, err := net.Dial("unix", filepath.Join(machine.Home, "broker", "broker.sock"))
		require.NoError(t, err)
		defer conn.Close()
		fmt.Fprintln(conn, `{"attach":"laptop"}`)
		attached <- bufio.NewReadWriter(bufio.NewReader(conn), bufio.NewWriter(conn))
	}
	request := (&harness.Client{Revision: toolserver.Stateless}).ToolCall("tool0", `{"n":1}`).Body
	call := func() error {
		conn := <-attached
		defer func() { attached <- conn }()
		fmt.Fprintln(conn, request)
		for err := conn.Flush(); ; {
			if err != nil {
				return err
			}
			var line []byte
			if line, err = conn.ReadBytes('\n'); bytes.Contains(line, []byte(`"id"`)) {
				return ran(line)
			}
		}
	}
	report("through a broker", "p50 %v, %d calls/s", p50(t, call), rate(t, call))
}

func TestScale(t *testing.T) {
	s := newStage(t)
	call := s.through("kept", toolserver.Stateless)
	require.NoError(t, errors.Join(call(), call()))

	config := fmt.Appendf(nil, "servers: [{name: wide, url: %q}]\nagents: [{name: coder, owner: admin, servers: [kept, wide]}]\nrules:\n", upstream(t, 5000))
	for i := range 1000 {
		config = fmt.Appendf(config, "  - {name: rule%d, tool: \"tool%[1]d%s\", when: args.n > %[1]d, effect: allow}\n", i+1, strings.Repeat("*", i%2))
	}
	s.Apply(string(config))
	db := s.SQL(t)
	_, err := db.Exec(t.Context(), `
		SELECT audit.append(array_agg(body || jsonb_build_object('id', gen_random_uuid())))
		FROM (SELECT body FROM audit.records WHERE body ->> 'kind' = 'call' LIMIT 1) one, generate_series(1, 1000000) n GROUP BY n / 1000`)
	require.NoError(t, err)
	for sealed := false; !sealed; time.Sleep(time.Second) {
		require.NoError(t, db.QueryRow(t.Context(), "SELECT lower(u) > (SELECT max(seq) FROM audit.records) FROM audit.sealer, unnest(unsealed) u WHERE upper_inf(u)").Scan(&sealed))
	}
	_, err = db.Exec(t.Context(), "VACUUM ANALYZE")
	require.NoError(t, err)
	_, err = db.Exec(t.Context(), "CHECKPOINT")
	require.NoError(t, err)

	times := inTurns(alone(t, newStage(t).through("kept", toolserver.Stateless)), alone(t, call))
	small, large := times[0], times[1]
	report("1,000 rules, 5,000 tools, a million rows", "p50 %v, from %v (%+.0f%%)", large, small, 100*(float64(large)/float64(small)-1))
	coder := s.Connect(s.token, "/mcp", toolserver.Stateless)
	report("  first page of tools", "%v", p50(t, func() error { return coder.Go(coder.Request("tools/list", "")).Err() }))
	page := func(procedure, request string) {
		report("  first page of "+path.Base(procedure)+" "+request, "%v", p50(t, func() error {
			res, err := s.TryAPI(s.Admin, procedure, request)
			require.Equal(t, http.StatusOK, res.Status, res.Body)
			return err
		}))
	}
	for _, procedure := range []string{
		policyv1connect.RuleServiceListRulesProcedure, registryv1connect.ServerServiceListServersProcedure,
		workflowv1connect.ApprovalServiceListApprovalsProcedure, workflowv1connect.CertificateServiceListCertificatesProcedure,
	} {
		page(procedure, "{}")
	}
	for _, filter := range []string{``, `"server":"kept"`, `"server":"wide"`, `"tool":"none"`, `"user":"nobody"`, `"kind":"vote"`, `"decision":"denied"`} {
		page(auditv1connect.AuditLogServiceListRecordsProcedure, "{"+filter+"}")
	}
}

// TestSoak opens 10,000 connections and sessions, and closes no session, between spells of calls from 32 clients.
func TestSoak(t *testing.T) {
	s := newStage(t)
	const spells = 10
	for spell := range spells {
		for range 10000 / spells {
			require.NoError(t, s.through("kept", toolserver.Stateful)())
			web.CloseIdleConnections()
		}
		load(t, s.through("kept", harness.Eras[spell%2]), 32, *soak/spells)
		report(fmt.Sprint("after ", *soak/spells*time.Duration(spell+1)), "%s", footprint(t, s.Deployment))
	}
}
