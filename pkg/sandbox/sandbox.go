// Package sandbox runs a program under bubblewrap, and in no other way.
//
// It defends against a server that reads what is not its own (files, other processes, their secrets), changes
// the system, reaches hosts that it was not given, gains privileges, takes the memory or processes that others need,
// or stays behind. It does not defend against a kernel bug.
package sandbox

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/sallyport-mcp/sallyport/pkg/egress"
	"github.com/sallyport-mcp/sallyport/pkg/printable"
)

// Home is where a server's own directory appears inside.
const Home = "/home/sandbox"

// Spec is what to run.
type Spec struct {
	Command []string
	// Env reaches the program through a file descriptor, and shows in no command line or other environment.
	Env map[string]string
	// Home is a directory of the host that becomes the program's home. Without one it gets an empty one.
	Home   string
	Mounts []Mount
	// Dir is where the program starts, within a mount. The default is its home.
	Dir string
	// Egress is where the program may connect. Without it there is only its own loopback.
	Egress *egress.Policy
	// Limits that are zero are those of DefaultLimits.
	Limits Limits
	// Excess, if there is one, is asked at each measurement. It returns at once, with the remark to stop the sandbox with, or "".
	Excess func() string
}

// Mount shows a file or directory at Path. It is bound by descriptor, so what was checked is what is mounted.
type Mount struct {
	Source   *os.File
	Path     string
	Writable bool
}

// Process is a running sandbox.
type Process struct {
	Stdin  io.WriteCloser
	Stdout io.ReadCloser

	stderr  tail
	kill    func()
	remarks func() []string
	exited  chan struct{}
}

// grace is how long a server has to finish its writes once its input is closed.
const grace = 250 * time.Millisecond

// Close ends everything inside, and returns when the sandbox is gone.
func (p *Process) Close() {
	_ = p.Stdin.Close()
	select {
	case <-p.exited:
	case <-time.After(grace):
		p.kill()
		<-p.exited
	}
	_ = p.Stdout.Close()
}

// Stderr returns the end of what the program wrote there. It is whole once Close has returned.
func (p *Process) Stderr() string { return p.stderr.String() }

// Remarks returns what the sandbox has kept the program from doing since it was last asked, each with its remedy.
// It may be called after Close.
func (p *Process) Remarks() []string { return p.remarks() }

// Check builds one sandbox. Its error names the remedy.
// It first ends any sandbox that a killed process has left half built.
func Check() error {
	killOrphans()
	process, err := Start(Spec{Command: []string{"echo", "sealed"}, Egress: &egress.Policy{}})
	if err == nil {
		out, _ := io.ReadAll(process.Stdout) // a failed read fails the comparison
		process.Close()
		if string(out) == "sealed\n" {
			return nil
		}
		err = buildError(process.Stderr())
	}
	if said, ok := errors.AsType[buildError](err); ok {
		return fmt.Errorf("%w. %s", err, remedy(string(said)))
	}
	return err
}

// buildError is what bubblewrap said as it gave up, before any program ran.
type buildError string

func (said buildError) Error() string {
	return fmt.Sprintf("bubblewrap cannot build a sandbox here (%s)", printable.Short(strings.TrimSpace(string(said)), 300))
}

func remedy(said string) string {
	switch {
	case strings.Contains(said, "uid map"), strings.Contains(said, "RTM_NEWADDR"):
		return "AppArmor restricts unprivileged user namespaces, as on Ubuntu 24.04 and later. Switch on Ubuntu's profile bwrap-userns-restrict, " +
			"as `make deps` does (see docs/operations.md), or run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0"
	case strings.Contains(said, "Unknown option"):
		return "This bubblewrap is too old: install your distribution's updates, or version 0.10 or later"
	}
	return "It needs unprivileged user namespaces: sysctl user.max_user_namespaces must be above 0, and in a container " +
		"seccomp, apparmor and systempaths must be unconfined (Podman calls the last unmask=ALL)"
}

// tail keeps the end of a stream.
type tail struct {
	mu   sync.Mutex
	text []byte
}

// tailSize is twice the longest secret, so that a caller can mask before it shortens.
const tailSize = 128 << 10

func (t *tail) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.text = append(t.text, p...); len(t.text) > 2*tailSize {
		t.text = append(t.text[:0], t.text[len(t.text)-tailSize:]...)
	}
	return len(p), nil
}

func (t *tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return string(t.text)
}
