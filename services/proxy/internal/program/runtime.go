package program

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/sallyport-mcp/sallyport/pkg/pathtree"
	"github.com/sallyport-mcp/sallyport/pkg/printable"
	"github.com/sallyport-mcp/sallyport/pkg/sandbox"
	"github.com/sallyport-mcp/sallyport/services/internal/launchcmd"
)

// runtime is a program of the operator's as it really is, behind any link or shim.
type runtime struct {
	Executable string
	// ABI changes when installed packages no longer fit.
	ABI string
	// names are what it is called by, beside the executable's own.
	names []string
	// whole is set for a program that is a package, and needs all of its directory.
	whole bool
}

// runtime finds an interpreter, or uv, on the operator's PATH.
func (p *Preparer) runtime(ctx context.Context, name string) (*runtime, error) {
	if known, ok := p.runtimes.Load(name); ok && isFile(known.(*runtime).Executable) {
		return known.(*runtime), nil
	}
	found, question := &runtime{names: []string{"python", "python3", name}}, []string{"-I", "-c", "import sys; print(sys.executable); print(sys.implementation.cache_tag)"}
	switch name {
	case "node":
		found.names, question = []string{name}, []string{"--print", `process.execPath + "\n" + process.versions.modules`}
	case "uv":
		found.names, question = []string{name}, []string{"run", "--no-project", "--no-config", "--no-cache", "--offline", "printenv", "UV"}
	}
	answer, err := ask(ctx, name, question...)
	if err != nil {
		return nil, err
	}
	found.Executable, found.ABI, _ = strings.Cut(answer, "\n")
	if found.Executable, err = filepath.EvalSymlinks(found.Executable); err != nil {
		return nil, fmt.Errorf("%s on the proxy's PATH does not say where it is installed", name)
	}
	p.runtimes.Store(name, found)
	return found, nil
}

// ask runs a program of the operator's on the host. Nothing of a definition may be among its arguments.
func ask(ctx context.Context, name string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Dir, cmd.WaitDelay = "/", time.Second
	out, err := cmd.Output()
	if errors.Is(err, exec.ErrNotFound) {
		return "", fmt.Errorf("%s is not on the proxy's PATH; the operator can install it, or put it on PATH and start Sallyport again", name)
	} else if err != nil {
		return "", fmt.Errorf("%s on the proxy's PATH does not run (%w); the operator can see why with: %[1]s --version", printable.Line(name), err)
	}
	return strings.TrimSpace(string(out)), nil
}

func (r *runtime) prefix() string { return filepath.Dir(filepath.Dir(r.Executable)) }

// libraries are the parts of a prefix that a runtime needs. The rest can hold other programs and registry settings.
var libraries = []string{"lib", "lib64", "include", "share/zoneinfo", "ssl/cacert.pem", "ssl/cert.pem", "ssl/openssl.cnf"}

// show makes a runtime the one that a program finds, at the path that it has on the host.
func (p *Preparer) show(program *Program, r *runtime) error {
	bin, prefix := filepath.Dir(r.Executable), r.prefix()
	if !r.whole {
		program.searchFirst(bin)
	}
	if sandbox.InSystem(r.Executable) {
		return nil
	}
	if r.whole {
		return p.lend(program, prefix, prefix)
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(append([]string{filepath.Base(r.Executable)}, r.names...)))) {
		if err := p.lend(program, r.Executable, path.Join(bin, name)); err != nil {
			return err
		}
	}
	// In a prefix that is the home itself, lib is anybody's guess.
	if holdsHome(prefix) {
		return nil
	}
	for _, part := range libraries {
		at := filepath.Join(prefix, part)
		if resolved, err := filepath.EvalSymlinks(at); err == nil && pathtree.Within(resolved, prefix) {
			if err := p.lend(program, resolved, at); err != nil {
				return err
			}
		}
	}
	return nil
}

// lend mounts something of the operator's, unless that would show their home or Sallyport's data.
func (p *Preparer) lend(program *Program, source, at string) error {
	if slices.ContainsFunc(program.Mounts, func(mount sandbox.Mount) bool { return pathtree.Within(at, mount.Path) }) {
		return nil
	}
	if holdsHome(source) {
		return fmt.Errorf("%s holds the operator's home, which no sandbox may see; the operator can move what is needed to a directory of its own", source)
	}
	mount, err := sandbox.Allowlist{Allowed: []string{"/"}, Hidden: p.Hidden}.Open(source, false)
	if err != nil {
		return err
	}
	mount.Path = at
	program.Mounts = append(program.Mounts, mount)
	return nil
}

func holdsHome(dir string) bool {
	homes := []string{os.Getenv("HOME")}
	if account, err := user.Current(); err == nil {
		homes = append(homes, account.HomeDir)
	}
	dir, _ = filepath.EvalSymlinks(dir) // what does not exist holds nothing
	return dir != "" && slices.ContainsFunc(homes, func(home string) bool {
		home, err := filepath.EvalSymlinks(home)
		return err == nil && pathtree.Within(home, dir)
	})
}

// lendRuntimes gives a plain command the interpreter that it names. One that names none may still start one,
// from its first line or a shell, so it gets those that the system lacks.
func (p *Preparer) lendRuntimes(ctx context.Context, program *Program) error {
	command := program.Command[0]
	// Any other program, if it were looked for on the operator's PATH, could show a tenant whatever lies beside it there.
	if launchcmd.Interpreter(command) != launchcmd.Other {
		name := path.Base(command)
		onPath, _ := exec.LookPath(name) // if there is none, the command is not that one
		if command == name || command == onPath {
			found, err := p.runtime(ctx, name)
			if err != nil {
				return err
			}
			program.Command = append([]string{found.Executable}, program.Command[1:]...)
			return p.show(program, found)
		}
	}
	for _, name := range []string{"node", "python3"} {
		if slices.ContainsFunc(filepath.SplitList(sandbox.SearchPath), func(dir string) bool { return isFile(path.Join(dir, name)) }) {
			continue
		}
		if found, err := p.runtime(ctx, name); err == nil {
			if err := p.show(program, found); err != nil {
				return err
			}
		}
	}
	return nil
}
