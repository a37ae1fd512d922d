package sandbox

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sallyport-mcp/sallyport/pkg/child"
	"github.com/sallyport-mcp/sallyport/pkg/egress"
)

const (
	measureEvery = 100 * time.Millisecond
	setUpTimeout = 30 * time.Second
)

// enforcer holds a sandbox to its limits on memory and processes.
type enforcer interface {
	// attach is given the sandbox's first process, before the program starts.
	attach(pid int) error
	// exceeded returns the remark for a limit that has been passed, or "".
	exceeded() string
	close()
}

// Start launches a program in a new sandbox, which dies with this process.
func Start(spec Spec) (*Process, error) {
	bwrap, err := exec.LookPath("bwrap")
	if err != nil {
		return nil, errors.New("bubblewrap is not installed; on Debian or Ubuntu run: sudo apt-get install bubblewrap")
	}
	spec.Limits = Limits{
		cmp.Or(spec.Limits.Memory, DefaultLimits.Memory), cmp.Or(spec.Limits.Processes, DefaultLimits.Processes), cmp.Or(spec.Limits.Time, DefaultLimits.Time),
	}
	var line commandLine
	defer line.close()
	// bubblewrap names the sandbox's first process on one pipe, and holds the program back until the other is closed.
	info, hold := line.pipe("--info-fd", false), line.pipe("--block-fd", true)
	defer info.Close()
	defer hold.Close()
	if err := line.build(spec); err != nil {
		return nil, err
	}
	// Nothing that a definition holds comes before the "--", so none of it can be read as an option.
	cmd := exec.Command(bwrap, append([]string{"--args", line.optionsFD, "--"}, spec.Command...)...)
	cmd.Env, cmd.Dir, cmd.ExtraFiles, cmd.SysProcAttr = []string{mark}, "/", line.files, &syscall.SysProcAttr{}

	s := &supervisor{cmd: cmd, enforcer: &meter{limits: spec.Limits, scratch: line.scratch}}
	if delegated() != "" {
		if s.enforcer, err = newCgroup(spec.Limits, cmd.SysProcAttr); err != nil {
			return nil, fmt.Errorf("making a cgroup for the sandbox: %w", err)
		}
	}
	process := &Process{exited: make(chan struct{}), kill: s.kill, remarks: s.remarks}
	exited, err := start(cmd, process)
	if err != nil {
		s.enforcer.close()
		return nil, err
	}
	line.close()
	ctx, cancel := context.WithTimeout(context.Background(), setUpTimeout)
	defer cancel()
	ended := make(chan struct{})
	go func() {
		<-exited
		cancel()
		close(ended)
	}()
	if err := s.confine(ctx, info, spec.Egress); err != nil {
		// The program must not start, so the sandbox is gone before the hold is released.
		s.kill()
		<-ended
		s.release()
		_ = process.Stdout.Close()
		if said := process.Stderr(); said != "" {
			return nil, buildError(said)
		}
		return nil, err
	}
	go func() {
		s.watch(ended, spec.Limits, spec.Excess)
		close(process.exited)
	}()
	return process, nil
}

func start(cmd *exec.Cmd, process *Process) (_ <-chan error, err error) {
	// A descriptor that this process inherited from a shell or a supervisor would be handed on to the program.
	if err := unix.CloseRange(3, math.MaxUint32, unix.CLOSE_RANGE_CLOEXEC); err != nil {
		return nil, fmt.Errorf("the sandbox needs Linux 5.14 or later: close_range: %w", err)
	}
	// Not StdoutPipe, which Wait would close before the last line is read.
	stdout, childStdout, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer childStdout.Close()
	if process.Stdin, err = cmd.StdinPipe(); err != nil {
		return nil, errors.Join(err, stdout.Close())
	}
	process.Stdout, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = stdout, childStdout, &process.stderr, time.Second
	exited, err := child.Start(cmd, syscall.SIGKILL)
	if err != nil {
		return nil, errors.Join(err, stdout.Close())
	}
	return exited, nil
}

// supervisor looks after one sandbox from outside.
type supervisor struct {
	cmd *exec.Cmd
	// first is the first process inside, whose death takes all the others.
	first *os.Process
	gate  *egress.Gate

	mu sync.Mutex
	// enforcer is nil once the sandbox has ended.
	enforcer enforcer
	stopped  bool
	untold   []string
}

// confine does what bubblewrap cannot, while the program is held back.
func (s *supervisor) confine(ctx context.Context, info *os.File, policy *egress.Policy) (err error) {
	var started struct {
		PID int `json:"child-pid"`
	}
	defer context.AfterFunc(ctx, func() { _ = info.SetReadDeadline(time.Now()) })()
	if err := json.NewDecoder(info).Decode(&started); err != nil {
		return fmt.Errorf("bubblewrap did not start a sandbox: %w", err)
	}
	if s.first, err = os.FindProcess(started.PID); err != nil {
		return err
	}
	proc := fmt.Sprintf("/proc/%d", started.PID)
	// When the host runs out of memory a sandbox goes first, and a crash writes no secrets to disk.
	if err := errors.Join(set(proc, "oom_score_adj", "1000"), lower(started.PID, unix.RLIMIT_CORE, 0), s.enforcer.attach(started.PID)); err != nil {
		return fmt.Errorf("setting the sandbox's limits: %w", err)
	}
	if policy == nil {
		return nil
	}
	namespace, err := os.Open(proc + "/ns/net")
	if err != nil {
		return err
	}
	defer namespace.Close()
	s.gate, err = egress.Open(ctx, namespace, *policy)
	return err
}

func (s *supervisor) kill() {
	// While it sets up, the first process does not yet die with its parent.
	if s.first != nil {
		_ = s.first.Kill()
	}
	_ = s.cmd.Process.Kill()
}

// watch returns when the sandbox has ended and holds nothing more.
func (s *supervisor) watch(ended <-chan struct{}, limits Limits, excess func() string) {
	measure, expired := time.Tick(measureEvery), time.After(limits.Time)
	for running := true; running; {
		select {
		case <-measure:
			s.stopIf(enforcer.exceeded)
			if excess != nil {
				s.stopIf(func(enforcer) string { return excess() })
			}
		case <-expired:
			s.stopIf(func(enforcer) string { return limits.overTime() })
		case <-ended:
			running = false
		}
	}
	s.kill()
	s.stopIf(enforcer.exceeded)
	s.release()
}

func (s *supervisor) release() {
	if s.gate != nil {
		s.gate.Close()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.first != nil {
		_ = s.first.Release()
	}
	s.enforcer.close()
	s.enforcer = nil
}

// stopIf ends the sandbox if there is a reason. The reason is noted first, for whoever sees the server go.
func (s *supervisor) stopIf(reason func(enforcer) string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopped || s.enforcer == nil {
		return
	}
	if remark := reason(s.enforcer); remark != "" {
		s.stopped, s.untold = true, []string{remark}
		s.kill()
	}
}

func (s *supervisor) remarks() (remarks []string) {
	s.stopIf(enforcer.exceeded)
	s.mu.Lock()
	remarks, s.untold = s.untold, nil
	s.mu.Unlock()
	if s.gate != nil {
		remarks = append(remarks, s.gate.Remarks()...)
	}
	return remarks
}
