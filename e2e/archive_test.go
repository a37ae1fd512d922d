package e2e_test

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/sallyport-mcp/sallyport/e2e/internal/harness"
)

// archive moves all that a tenant's log has so far, and returns the file.
func archive(t *testing.T, d *harness.Deployment, s scene, flags ...string) (string, harness.Output) {
	t.Helper()
	s.Must("audit", "checkpoint")
	file := filepath.Join(harness.Dir(t), "archive.jsonl")
	args := []string{"audit", "archive", "--tenant", s.Name, "--before", time.Now().Format(time.RFC3339Nano), "--out", file}
	return file, s.Run(d.Operator, append(args, flags...)...)
}

func mustArchive(t *testing.T, d *harness.Deployment, s scene, flags ...string) string {
	t.Helper()
	file, output := archive(t, d, s, flags...)
	output.OK(t)
	return file
}

// TestArchives has a deployment of its own, in which it acts as the operator and as the database's superuser.
func TestArchives(t *testing.T) {
	t.Parallel()
	d := harness.Start(t, harness.Options{})
	busy := func(t *testing.T) scene {
		s := remoteScene(d.Tenant(t), threeWays)
		for range 3 {
			balance(s.coder).Ran()
		}
		s.Outcomes(3)
		return s
	}

	t.Run("the archives and the rest verify apart and together", func(t *testing.T) {
		s := busy(t)
		early := keep(t, s.Must("audit", "checkpoint"))
		first := mustArchive(t, d, s)
		assert.Empty(t, s.Audit("call"))
		balance(s.coder).Ran()
		s.Outcomes(1)
		second := mustArchive(t, d, s, "--shrink")
		balance(s.coder).Ran()
		late := keep(t, s.Must("audit", "checkpoint"))
		rest := keep(t, s.Must("audit", "export"))

		assert.Contains(t, offline(t, first).OK(t), "3 proofs")
		assert.Contains(t, offline(t, second).OK(t), "1 proof")
		assert.Contains(t, s.Must("audit", "verify", "--checkpoint", late), "1 proof")
		for _, kept := range []string{early, late} {
			assert.Contains(t, offline(t, first, second, rest, "--checkpoint", kept).OK(t), "5 proofs")
		}
		offline(t, first, rest).Fails(t, "not as it was sealed")
		assert.Contains(t, offline(t, rest, second, first).OK(t), "5 proofs")
		offline(t, first, second, first).Fails(t, "both begin at row 1")
		offline(t, first, mustArchive(t, d, busy(t))).Fails(t, "each tenant's files apart")
		s.Run(s.Admin, "audit", "verify", "--checkpoint", early).Fails(t, "earlier archives")
		assert.Contains(t, s.Audit("audit")[0].Reason, "archive.jsonl")
	})

	t.Run("a later call's story stays whole", func(t *testing.T) {
		s := busy(t)
		s.Apply(`rules: [{name: ask, tool: transfer, effect: needs_approval, approvers: [{group: finance}], expires_in: 2h}]`)
		done, open := s.transfer("done", 1).Held(), s.transfer("open", 2).Held()
		s.Approve(done, "alice")
		s.coder.Resume(done).Ran()
		s.Approve(open, "alice")
		mustArchive(t, d, s)
		mustArchive(t, d, s)
		s.Apply(`rules: [{name: ask, tool: transfer, effect: needs_approval, approvers: [{group: finance}], expires_in: 3h}]`)
		s.Run(s.Admin, "audit", "show", done).Fails(t, "no row")
		s.coder.Resume(open).Ran()

		story := s.List("audit", "show", open)[0].Get("story")
		assert.Equal(t, "ask@3", story.Get("rules.0.label").Str)
		assert.Contains(t, story.Get("rules.0.text").Str, "10800s")
		assert.Subset(t, harness.Column(story.Get("events").Array(), "kind"), []string{"grant", "vote", "approval", "outcome"})
		assert.Subset(t, harness.Column(story.Get("events").Array(), "decision"), []string{"held", "allowed"})
		s.Must("audit", "verify")
	})

	t.Run("only the operator archives, and overwrites nothing", func(t *testing.T) {
		s := busy(t)
		file := filepath.Join(harness.Dir(t), "archive.jsonl")
		s.Run(s.Admin, "audit", "archive", "--tenant", s.Name, "--before", "0s", "--out", file).Fails(t, "admins of the default tenant")
		s.Ask(s.Admin, "/sallyport.gateway.v1.ArchiveService/CutLog", `{"tenant":"`+s.Name+`","cut":{}}`).Fails("permission_denied")
		s.Run(d.Operator, "audit", "archive", "--tenant", s.Name, "--before", "2999-01-01", "--out", keep(t, "mine")).Fails(t, "never overwritten")
		s.Run(d.Operator, "audit", "archive", "--tenant", "nobody", "--before", "1h", "--out", file).Fails(t, "no tenant")
		assert.Contains(t, s.Run(d.Operator, "audit", "archive", "--tenant", s.Name, "--before", "1h", "--out", file).OK(t), "no file")
		assert.NoFileExists(t, file)
		s.Ask(d.Operator, "/sallyport.gateway.v1.ArchiveService/CutLog", `{"tenant":"`+s.Name+`","cut":{"archive":{"through":5}}}`).
			Fails("failed_precondition")
		assert.Len(t, s.Audit("call"), 3)
	})

	t.Run("the same command finishes one that was interrupted", func(t *testing.T) {
		s, db := busy(t), d.SQL(t)
		again := func(file string) harness.Output {
			return s.Run(d.Operator, "audit", "archive", "--tenant", s.Name, "--before", "1h", "--out", file)
		}
		// This one stops before its cut.
		_, err := db.Exec(t.Context(), "ALTER TABLE audit.cuts ADD CONSTRAINT broken CHECK (false) NOT VALID")
		require.NoError(t, err)
		first, output := archive(t, d, s)
		_, err = db.Exec(t.Context(), "ALTER TABLE audit.cuts DROP CONSTRAINT broken")
		require.NoError(t, err)
		output.Fails(t, "Keep "+first+".pending")
		assert.NoFileExists(t, first)
		again(first).OK(t)
		assert.Empty(t, s.Audit("call"))

		// Here the answer was lost, and another archive has followed.
		require.NoError(t, os.Rename(first, first+".pending"))
		second := mustArchive(t, d, s)
		s.Run(d.Operator, "audit", "archive", "--tenant", busy(t).Name, "--before", "1h", "--out", first).Fails(t, "If "+first)
		again(first).OK(t)
		assert.Contains(t, offline(t, first, second, keep(t, s.Must("audit", "export"))).OK(t), "3 proofs")
	})

	t.Run("what remains cannot be deleted", func(t *testing.T) {
		s := busy(t)
		mustArchive(t, d, s)
		for _, table := range []string{"entries", "templates", "links", "cuts"} {
			_, err := d.SQL(t).Exec(t.Context(), "SET session_replication_role = replica; DELETE FROM audit."+table+" WHERE tenant = '"+s.Name+"'")
			assert.ErrorContains(t, err, "append-only", table)
		}
	})

	for name, statements := range map[string]string{
		"an edit of a row that stayed":   `UPDATE audit.entries SET body = body || '{"caller":"user:bob"}' WHERE tenant = $T AND body ->> 'kind' = 'grant'`,
		"a removal of a row that stayed": `DELETE FROM audit.links WHERE tenant = $T AND kind = 'grant'`,
		"a later cut than was made":      `UPDATE audit.cuts SET position = position + 2 WHERE tenant = $T`,
		"a cut that is gone":             `DELETE FROM audit.cuts WHERE tenant = $T`,
	} {
		t.Run(name+" shows, and no archive hides it", func(t *testing.T) {
			s := busy(t)
			mustArchive(t, d, s)
			for range 2 {
				balance(s.coder).Ran()
				s.Must("audit", "verify")
			}
			_, err := d.SQL(t).Exec(t.Context(), withoutTriggers+strings.ReplaceAll(statements, "$T", "'"+s.Name+"'"))
			require.NoError(t, err)
			s.Run(s.Admin, "audit", "verify").Fails(t, "not as it was sealed")
			file, output := archive(t, d, s)
			output.Fails(t, "not as it was sealed")
			assert.NoFileExists(t, file)
		})
	}

	t.Run("a cursor behind the cut is told where to go on", func(t *testing.T) {
		s := busy(t)
		mustArchive(t, d, s)
		s.Run(s.Admin, "audit", "export", "--after", "2").Fails(t, "from the archives")
		s.Run(s.Admin, "audit", "export", "--after", "9999").Fails(t, "before the cursor")
	})
}

func TestARetentionArchivesByItself(t *testing.T) {
	t.Parallel()
	dir := harness.Dir(t)
	d := harness.Start(t, harness.Options{Args: []string{"--audit-retention=2s", "--audit-archives=" + dir}})
	s := remoteScene(d.Tenant(t), allowAll)
	s.pay().Ran()
	harness.Until(t, "the call is archived", func() bool { return len(s.Audit("call")) == 0 })
	// A file gets its name only after its rows are gone.
	harness.Until(t, "the archives have the call", func() bool {
		files, err := filepath.Glob(filepath.Join(dir, s.Name+".*.jsonl"))
		require.NoError(t, err)
		return len(files) > 0 && strings.Contains(offline(t, files...).OK(t), "1 proof")
	})
}

func TestACollectorFollowsTheLogByACursorAndDoesNothingElse(t *testing.T) {
	t.Parallel()
	s := newScene(t, allowAll)
	token := s.Must("token", "create", "--service", "siem", "--collector")
	s.pay().Ran()
	s.Outcomes(1)
	whole := strings.SplitAfter(s.Run(token, "audit", "export").OK(t)+"\n", "\n")
	whole = slices.DeleteFunc(whole, func(line string) bool { return line == "" })
	s.pay().Ran()
	s.Outcomes(2)

	// A collector may stop after any line, also within a signed stretch.
	for _, taken := range []int{2, len(whole) - 1, len(whole)} {
		cursor := gjson.Get(whole[taken-1], "seal.position").String()
		rest := s.Run(token, "audit", "export", "--after", cursor).OK(t)
		assert.Contains(t, offline(t, keep(t, strings.Join(whole[:taken], "")+rest)).OK(t), "2 proofs")
		offline(t, keep(t, rest)).OK(t)
		offline(t, keep(t, strings.Replace(rest, `"anchor":{`, `"anchor":{"staying":"AA==",`, 1))).Fails(t, "not as it was sealed")
		_, headless, _ := strings.Cut(rest, "\n")
		offline(t, keep(t, headless)).Fails(t, "not as it was sealed")
	}
	since := s.Decided("allowed")[1].At.AsTime().Format(time.RFC3339Nano)
	assert.Contains(t, offline(t, keep(t, s.Must("audit", "export", "--since", since))).OK(t), "1 proof")

	s.Run(token, "audit", "checkpoint").OK(t)
	for _, args := range [][]string{
		{"server", "list"}, {"audit", "list"}, {"audit", "export", "--kind", "call"}, {"pause", "--reason", "x"}, {"apply", "-f", s.File(`rules: []`)},
	} {
		s.Run(token, args...).Fails(t, "only exports the sealed log")
	}
	assert.NotEqual(t, 200, s.Connect(token, "/mcp", "2026-07-28").Call("bank__balance", `{}`).Status)
	assert.Len(t, s.bank.Calls(), 2)
}

func TestACollectorOutlastsARestartOfTheGateway(t *testing.T) {
	t.Parallel()
	d := harness.Start(t, harness.Options{OneProcess: true})
	s := remoteScene(d.Tenant(t), allowAll)
	name := filepath.Join(harness.Dir(t), "log.jsonl")
	file, err := os.Create(name)
	require.NoError(t, err)
	defer file.Close()
	follow := exec.CommandContext(t.Context(), harness.Program("sallyport"), "audit", "export", "--follow")
	follow.Env, follow.Stdout = []string{"SALLYPORT_URL=" + s.URL, "SALLYPORT_TOKEN=" + s.Admin}, file
	warnings, err := follow.StderrPipe()
	require.NoError(t, err)
	require.NoError(t, follow.Start())
	collects := func(proofs string) {
		s.pay().Ran()
		harness.Until(t, "the collector has "+proofs, func() bool { return strings.Contains(offline(t, name).Stdout, proofs) })
	}

	collects("1 proof")
	d.Args = []string{"--listen=" + strings.TrimPrefix(d.URL, "http://")}
	d.Stop(t)
	warning, _ := bufio.NewReader(warnings).ReadString('\n')
	assert.Contains(t, warning, "waiting to go on after row")
	d.Restart(t)
	collects("2 proofs")
	require.NoError(t, follow.Process.Signal(os.Interrupt))
	require.NoError(t, follow.Wait())
}
