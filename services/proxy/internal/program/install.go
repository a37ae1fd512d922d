package program

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/sallyport-mcp/sallyport/pkg/egress"
	"github.com/sallyport-mcp/sallyport/pkg/netguard"
	"github.com/sallyport-mcp/sallyport/pkg/printable"
	"github.com/sallyport-mcp/sallyport/pkg/sandbox"
	"github.com/sallyport-mcp/sallyport/services/proxy/internal/rmtree"
)

const installTimeout = 15 * time.Minute

// recipe is how a set of packages is installed.
type recipe struct {
	// key holds all that decides what is installed.
	key      []string
	packages []string
	// at is where the packages appear, to the installer and the server alike.
	at  string
	run func(context.Context, *site) error
}

// install mounts a recipe's packages and returns where they are on the host. It runs the recipe unless the tenant has
// them already. A tree gets its name only when it is whole, and never changes afterwards.
func (j *job) install(ctx context.Context, program *Program, r recipe) (string, error) {
	tree := filepath.Join(j.dir, digest(append(r.key, r.packages...)...))
	noteUse(tree, time.Now())
	if _, err := os.Stat(tree); err != nil {
		if err := j.build(ctx, r, tree); err != nil {
			return "", fmt.Errorf("installing %s failed: %w", printable.List(r.packages, 5), err)
		}
	}
	return tree, program.mount(tree, r.at)
}

// build holds the tenant's lock, so each set is installed once, and no tenant has more than one installer running.
func (j *job) build(ctx context.Context, r recipe, tree string) error {
	if err := os.MkdirAll(j.dir, 0o700); err != nil {
		return err
	}
	lock := flock.New(filepath.Join(j.dir, "lock"))
	defer lock.Close()
	if free, _ := lock.TryLock(); !free { // an error comes again
		j.progress("waiting for another installation")
		if _, err := lock.TryLockContext(ctx, 50*time.Millisecond); err != nil {
			return err
		}
	}
	if _, err := os.Stat(tree); err == nil {
		return nil
	}
	ctx, cancel := context.WithTimeoutCause(ctx, installTimeout, fmt.Errorf("it took longer than %.0f minutes", installTimeout.Minutes()))
	defer cancel()

	s := &site{job: j, dir: filepath.Join(j.dir, "installing"), at: r.at}
	// A proxy that was killed has left its own.
	s.clear()
	defer s.clear()
	if err := os.Mkdir(s.dir, 0o700); err != nil {
		return err
	}
	if err := os.Mkdir(s.tree(), 0o700); err != nil {
		return err
	}
	j.progress("installing " + printable.List(r.packages, 5))
	if err := r.run(ctx, s); err != nil {
		return err
	}
	return os.Rename(s.tree(), tree)
}

// site is an installation under way.
type site struct {
	*job
	dir, at string
}

func (s *site) tree() string { return filepath.Join(s.dir, "tree") }

func (s *site) clear() {
	if err := rmtree.Remove(s.dir); err != nil {
		slog.Error("removing an unfinished installation failed", "error", err)
	}
}

// fetch runs an installer with the operator's settings. Its command must run no code of a package.
func (s *site) fetch(ctx context.Context, settings *settings, tools []*runtime, command ...string) error {
	step := &Program{Command: command}
	defer step.close()
	if err := s.equip(step, tools); err != nil {
		return err
	}
	for _, name := range settings.paths {
		if err := s.lend(step, name, name); err != nil {
			return err
		}
	}
	maps.Copy(step.Env, settings.env)
	return s.run(ctx, step, settings.egress(s.definition.GetEgress()), settings.mask)
}

// finish runs a command that may run a package's code. It has none of the operator's settings, and reaches only
// the public hosts of the definition's egress.
func (s *site) finish(ctx context.Context, tools []*runtime, command ...string) error {
	step := &Program{Command: command}
	defer step.close()
	if err := errors.Join(s.equip(step, tools), s.cover(step)); err != nil {
		return err
	}
	return s.run(ctx, step, &egress.Policy{Allow: s.definition.GetEgress(), Dial: new(netguard.Guard).DialOut}, strings.Clone)
}

// equip shows a step its tools, of which the first is found first.
func (s *site) equip(step *Program, tools []*runtime) error {
	for _, tool := range slices.Backward(tools) {
		if err := s.show(step, tool); err != nil {
			return err
		}
	}
	return nil
}

// run gives a step the tree to write, and a home on disk that no later step sees. What it prints is progress.
func (s *site) run(ctx context.Context, step *Program, policy *egress.Policy, mask func(string) string) error {
	home, err := os.MkdirTemp(s.dir, "home")
	if err != nil {
		return err
	}
	// The tree is a mount point, so nothing inside can put a link in its place.
	for at, source := range map[string]string{inside: home, s.at: s.tree()} {
		if err := step.mount(source, at); err != nil {
			return err
		}
		step.Mounts[len(step.Mounts)-1].Writable = true
	}
	step.Env["TMPDIR"], step.Env["NO_COLOR"] = sandbox.Home, "1"
	const done = "\x04"
	command := append([]string{"/bin/sh", "-c", `"$@" 2>&1 </dev/null && printf '\n` + done + `'`, "sh"}, step.Command...)
	process, err := sandbox.Start(sandbox.Spec{Command: command, Env: step.Env, Home: home, Mounts: step.Mounts, Egress: policy})
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { _ = process.Stdout.Close() })()
	var said []string
	succeeded, requests, shown := false, 0, time.Now()
	lines := bufio.NewScanner(process.Stdout)
	lines.Buffer(nil, 1<<20)
	for !succeeded && lines.Scan() && ctx.Err() == nil {
		line := strings.TrimSpace(lines.Text())
		if succeeded = line == done; !succeeded && line != "" {
			line = printable.Short(mask(line), 300)
			said = append(said[max(0, len(said)-15):], line)
			// npm prints one for each of hundreds of requests.
			if !strings.HasPrefix(line, "npm http ") {
				s.progress(line)
			} else if requests++; time.Since(shown) > 3*time.Second {
				s.progress(fmt.Sprintf("downloads so far: %d", requests))
				shown = time.Now()
			}
		}
	}
	process.Close()
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case !succeeded:
		if stderr := strings.TrimSpace(process.Stderr()); stderr != "" {
			said = append(said, printable.Short(mask(stderr), 1000))
		}
		return fmt.Errorf("the installer's output ends with:\n%s", strings.Join(append(said, process.Remarks()...), "\n"))
	}
	return nil
}
