// Package leaktest fails a package's tests if a goroutine outlives them.
package leaktest

import (
	"testing"

	"go.uber.org/goleak"
)

// Main is the whole body of a TestMain. It lets pass only goroutines that belong to the process, and end by themselves.
func Main(m *testing.M) {
	goleak.VerifyTestMain(m,
		// A worker waits a second for another job. One that is stuck in a job has another function on top, and is reported.
		goleak.IgnoreTopFunction("github.com/sallyport-mcp/sallyport/pkg/workers.(*Pool).work"),
		// regexp2 has one clock for all its timeouts, which stops a second after the last deadline.
		goleak.IgnoreAnyFunction("github.com/dlclark/regexp2.runClock"),
	)
}
