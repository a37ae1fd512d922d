//go:build bench

package bench_test

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sallyport-mcp/sallyport/e2e/fixtures/toolserver"
)

// TestAgainstTheRelease measures today's build and the released one in turns, with a client of the earlier era.
func TestAgainstTheRelease(t *testing.T) {
	released, err := filepath.Abs("../../.tools/released/sallyport")
	require.NoError(t, err)
	for _, shape := range []struct {
		name, flag string
		// forwarded sends the calls to the gateway that does not hold their session.
		forwarded bool
	}{{"up", "--split=false", false}, {"split", "--split", false}, {"forwarded", "--split", true}} {
		t.Run(shape.name, func(t *testing.T) {
			stages := []stage{stageOf(t, released, shape.flag), newStage(t, shape.flag)}
			var calls []target
			for _, s := range stages {
				s.Unbalance()
				gateway := s.URL
				if shape.forwarded {
					gateway = s.Replica
				}
				calls = append(calls, aim(gateway+"/mcp", s.Connect(s.token, "/mcp", toolserver.Stateful), "kept__tool0"))
			}
			times := inTurns(alone(t, calls[0]), alone(t, calls[1]))
			rates := inTurns(together(t, calls[0]), together(t, calls[1]))
			for i, build := range []string{"released", "today"} {
				report(shape.name+", "+build, "p50 %v, %d calls/s", times[i], rates[i])
				report("  CPU for a call", "%s", cpuOfACall(t, stages[i].Deployment, calls[i]))
			}
			report("  today against the release", "%.2f of its p50, %.2f times its rate",
				float64(times[1])/float64(times[0]), float64(rates[1])/float64(rates[0]))
		})
	}
}
