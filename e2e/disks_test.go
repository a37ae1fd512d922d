package e2e_test

import (
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sallyport-mcp/sallyport/e2e/internal/harness"
)

func TestOnAFullDiskCallsStopAndTheOperatorCanStillAct(t *testing.T) {
	t.Parallel()
	d := harness.Start(t, harness.Options{OneProcess: true})
	s := remoteScene(d.Tenant(t), allowAll)
	s.pay().Ran()
	reserve := filepath.Join(d.Data, "reserve")
	require.FileExists(t, reserve)

	// No disk has room beside such a reserve.
	const huge = "--disk-reserve=1000000GiB"
	d.Stop(t)
	d.Args = []string{huge}
	d.Restart(t)
	assert.NoFileExists(t, reserve)
	ready := harness.Get(t, d.URL+"/readyz")
	assert.Equal(t, http.StatusServiceUnavailable, ready.Status)
	assert.Contains(t, ready.Body, "disk")
	assert.Contains(t, harness.Command{Args: []string{"doctor", "--data", d.Data, huge}}.Run(t).Stdout, "calls are refused until")
	assert.Contains(t, s.Run(s.Admin, "status").Stdout, "disk")
	s.pay().Is("denied", "disk")
	assert.Len(t, s.Audit("call"), 1)
	s.Must("pause", "--agent", "coder", "--reason", "the disk")
	s.Must("token", "revoke", s.List("token", "list", "--kind", "agent")[0].Get("id").Str)
	mustArchive(t, d, s)
	s.bank.OnlyCall()
}

func TestAHomeHasALimit(t *testing.T) {
	t.Parallel()
	d := harness.Start(t, harness.Options{Args: []string{"--max-home=1MiB"}, OneProcess: true})
	tenant := d.Tenant(t)
	tenant.Apply(`
users: [{name: olive}]
servers:
  - name: hog
    script:
      language: python
      source: |
        import time
        def fill():
            """Writes on and on."""
            with open("big", "wb", buffering=0) as file:
                for _ in range(300):
                    file.write(b"x" * 100_000)
                    time.sleep(0.1)
        def rest():
            """Does nothing."""
            return "rested"
agents: [{name: coder, owner: olive, servers: [hog]}]
rules: ` + allowAll)
	coder := tenant.Agent("coder")
	coder.Call("hog__fill", `{}`).Is("failed", "--max-home")
	coder.Call("hog__rest", `{}`).Is("failed", "--max-home")
	require.NoError(t, os.Remove(filepath.Join(d.Data, "homes", tenant.Name, "hog", "big")))
	assert.Contains(t, coder.Call("hog__rest", `{}`).Ran(), "rested")
}

func TestRootLeavesAnOrdinaryUsersDataAlone(t *testing.T) {
	t.Parallel()
	if os.Geteuid() != 0 {
		t.Skip("it takes root")
	}
	d := harness.Start(t, harness.Options{Unprivileged: true, OneProcess: true, Args: []string{"--no-proxy"}})
	d.Stop(t)
	harness.Command{Args: []string{"up", "--data", d.Data, "--listen=127.0.0.1:0"}}.Run(t).Fails(t, "run this as that user")
	d.Restart(t)
}
