package e2e_test

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/sallyport-mcp/sallyport/e2e/internal/harness"
)

func TestWhatGoesWrongMovesAMetric(t *testing.T) {
	t.Parallel()
	collector := harness.Collect(t)
	d := harness.Start(t, harness.Options{OneProcess: true, Args: []string{"--monitor=127.0.0.1:0"}, Env: collector.Env})
	monitor := gjson.Get("["+strings.Join(strings.Split(strings.TrimSpace(d.Logs()), "\n"), ",")+"]", `#(msg=="monitoring").url`).Str
	metrics := func() string { return harness.Get(t, monitor+"/metrics").Body }

	// The gateway polls for notices twice a second.
	metrics()
	require.True(t, d.Ready())
	assert.Never(t, func() bool { return collector.Text() != "" }, 1500*time.Millisecond, 100*time.Millisecond, "an idle deployment sends spans")

	s := remoteScene(d.Tenant(t), `[{name: all, effect: allow}, {name: no-echo, tool: echo, effect: deny}]`)
	balance(s.coder).Ran()
	s.coder.Call("bank__echo", `{}`).Is("denied")
	s.coder.Call("made_up__echo", `{}`)
	s.coder.Call("bank__hang_up", `{}`).Is("failed")
	_, err := d.SQL(t).Exec(t.Context(), "ALTER SCHEMA ca RENAME TO away")
	require.NoError(t, err)
	s.pay().Is("denied", "unavailable")

	shown := metrics()
	for outcome, count := range map[string]int{"answered": 1, "denied": 1, "outcome_unknown": 1, "fault": 1, "not_sent": 0} {
		assert.Contains(t, shown, fmt.Sprintf("sallyport_calls_total{outcome=%q,server=\"bank\",tenant=%q} %d\n", outcome, s.Name, count))
	}
	assert.NotContains(t, shown, "made_up")
	assert.Contains(t, d.Logs(), "a call got no answer")
	for _, file := range []string{"alerts.yaml", "dashboard.json"} {
		text, err := os.ReadFile("../deploy/monitoring/" + file)
		require.NoError(t, err)
		for _, name := range regexp.MustCompile(`sallyport_[a-z_]+`).FindAllString(strings.ReplaceAll(string(text), "(service|public)", "service"), -1) {
			assert.Regexp(t, "\n"+name+`(\{.*\})? [0-9]`, shown, "%s reads %s", file, name)
		}
	}

	denied := s.Decided("denied")[0].TraceId
	harness.Until(t, "the trace arrives", func() bool {
		spans := collector.Trace(denied)
		return len(spans) > 0 && spans[0].Name == "tools/call bank__echo"
	})
	for _, said := range []string{s.Name, "agent:coder", "olive", "denied", "no-echo@1"} {
		assert.Contains(t, fmt.Sprint(collector.Trace(denied)[0].Attributes), said)
	}
}
