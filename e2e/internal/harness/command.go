package harness

import (
	"cmp"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

// Command is one run of the command line.
type Command struct {
	Args []string
	// Env adds NAME=VALUE entries to an environment that has only PATH and a home of its own.
	Env   []string
	Stdin string
	// Slow gives it ten times Patience, to download a package or to read a long log.
	Slow bool
	// Dir is where it runs, if that matters.
	Dir string
	// Capped runs it under MemoryCap.
	Capped bool
	// Binary names another build of sallyport.
	Binary string
}

// MemoryCap is prlimit's option for a process that must not hold all of what it is sent.
const MemoryCap = "--data=1000000000"

// Output is what a command printed, and its exit status.
type Output struct {
	Stdout, Stderr string
	Code           int
}

// Run runs the command to its end.
func (c Command) Run(t testing.TB) Output {
	t.Helper()
	limit := Patience
	if c.Slow {
		limit *= 10
	}
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	var stdout, stderr strings.Builder
	cmd := exec.CommandContext(ctx, sallyport(c.Binary), c.Args...)
	if c.Capped {
		cmd = exec.CommandContext(ctx, "prlimit", append([]string{MemoryCap}, cmd.Args...)...)
	}
	cmd.Env, cmd.Dir = environment(c.Env), cmp.Or(c.Dir, root)
	// Output that is still unread after this is dropped, and a busy machine can stall the reader for seconds.
	cmd.WaitDelay = 15 * time.Second
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(c.Stdin), &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil || ctx.Err() != nil {
		require.Failf(t, "the command did not run to its end", "%v: %v\n%s", c.Args, err, &stderr)
	}
	return Output{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// Home is the home directory of every command.
func Home() string { return filepath.Join(root, "home") }

// environment keeps the developer's own settings and credentials away from the product.
func environment(extra []string) []string {
	return append([]string{"PATH=" + os.Getenv("PATH"), "HOME=" + Home()}, extra...)
}

// OK requires success, and returns the standard output without its last line break.
func (o Output) OK(t testing.TB) string {
	t.Helper()
	require.Zero(t, o.Code, o.Stderr)
	return strings.TrimSuffix(o.Stdout, "\n")
}

// Fails requires a failure whose message holds each of the words.
func (o Output) Fails(t testing.TB, words ...string) {
	t.Helper()
	require.NotZero(t, o.Code, "the command succeeded: %s", o.Stdout)
	for _, word := range words {
		require.Contains(t, o.Stderr, word)
	}
}

// Objects reads output that has one JSON object a line.
func Objects(t testing.TB, output string) (objects []gjson.Result) {
	t.Helper()
	for line := range strings.Lines(output) {
		require.True(t, gjson.Valid(line) && gjson.Parse(line).IsObject(), "not a JSON object: %s", line)
		objects = append(objects, gjson.Parse(line))
	}
	return objects
}

// Column returns what each object has at a path.
func Column(objects []gjson.Result, path string) (values []string) {
	for _, object := range objects {
		values = append(values, object.Get(path).String())
	}
	return values
}

var npmSetting = regexp.MustCompile(`(?i)^(HOME=|npm_|NODE_EXTRA_CA_CERTS=|(https?|no)_proxy=)`)

// RegistrySettings returns the variables that lead npm to the registry that this machine is set up for.
func RegistrySettings() []string {
	return slices.DeleteFunc(os.Environ(), func(entry string) bool { return !npmSetting.MatchString(entry) })
}
