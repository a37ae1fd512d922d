package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sallyport-mcp/sallyport/services/cmd/sallyport/internal/clientfile"
	"github.com/sallyport-mcp/sallyport/services/cmd/sallyport/internal/hookwire"
	"github.com/sallyport-mcp/sallyport/services/cmd/sallyport/internal/quickhook"
	"github.com/sallyport-mcp/sallyport/services/internal/hookcall"
	"github.com/sallyport-mcp/sallyport/services/internal/words"
)

const (
	hookName = "hook"
	// tellTime allows for starting what is down, within every client's default timeout.
	tellTime = 20 * time.Second
	// maxHookTries bounds how often a held call asks again after a failure.
	maxHookTries = 5
	// hookGrace is how long past its wait a hook goes on before it refuses by itself.
	hookGrace = 5 * time.Second
)

// ExitStatus returns the status for a command that has failed. A client lets a call run if its hook exits with any but 2.
func ExitStatus(failed *cobra.Command) int {
	if failed.Name() == hookName {
		return quickhook.Refusal
	}
	return 1
}

// hook is one run of the command.
type hook struct {
	client, project string
	wait            durationFlag
}

func hookCommand() *cobra.Command {
	h := &hook{}
	const short = "Judge a coding client's use of one of its own tools; the client's hook runs this"
	cmd := localCommand(hookName+" CLIENT", short, func(ctx context.Context, _ *output, args []string) error {
		h.client = args[0]
		return h.run(ctx, os.Stdout)
	})
	cmd.Long = short + ".\nIt reads the client's event on standard input. For a refusal, and for any failure, it exits with 2."
	cmd.Flags().StringVar(&h.project, "project", "", "judge by the rules of the project in `DIR` (default: the one that the client is in)")
	cmd.Flags().Var(&h.wait, "wait", "how long a held call waits; it must be below the client's timeout (default: within its default)")
	return cmd
}

func clientHooksCommand() *cobra.Command {
	var program string
	const short = "Print the settings that give a client the hooks in every directory, as a company's managed settings do"
	cmd := localCommand("hooks CLIENT", short, func(_ context.Context, out *output, args []string) error {
		client, err := clientfile.Named(args[0])
		if err != nil {
			return err
		}
		route, err := wrapRoute("")
		if err != nil {
			return err
		}
		settings, err := clientfile.HookSettings(client, shellWord(cmp.Or(program, route.Command[0]))+" "+hookName+" "+client.Name)
		if err == nil {
			out.text(strings.TrimSpace(settings))
		}
		return err
	})
	cmd.Flags().StringVar(&program, "program", "", "the `PATH` of sallyport on the machines that get the settings (default: this one's)")
	return cmd
}

// run goes on from where package quickhook has left off.
func (h *hook) run(ctx context.Context, out io.Writer) error {
	client, err := clientfile.Named(h.client)
	if err != nil {
		return err
	}
	input, err := quickhook.Input()
	if err != nil {
		return errors.New(words.HookFailed(err))
	}
	event, err := hookwire.Parse(input, client.Name)
	if err != nil {
		return errors.New(words.HookFailed(err))
	}
	question, asks := quickhook.QuestionFor(event, client, h.project)
	if !asks {
		return nil
	}
	question.Ticket = quickhook.Ticket
	// Nothing but a client's own call waits for people, or is refused for a failure here.
	onlyTells, wait := event.Moment != hookwire.BeforeTool || question.Gated != nil, event.Wait(h.wait.value.AsDuration())
	if onlyTells {
		wait = tellTime
	}
	deadline := quickhook.Started.Add(wait)
	answer, err := within(ctx, max(0, time.Until(deadline))+hookGrace, func(ctx context.Context) (hookcall.Answer, error) {
		return askUntil(ctx, deadline, question)
	})
	switch {
	case onlyTells:
	case err != nil:
		return errors.New(words.HookFailed(err))
	case !answer.Allowed:
		return errors.New(answer.Reason)
	}
	_, err = io.WriteString(out, event.Allow(question.Call.Tool, answer.Approved))
	return err
}

// askUntil starts whatever is down, and asks. A call that has its ticket also outlasts a restart while it waits.
func askUntil(ctx context.Context, deadline time.Time, question hookcall.Question) (hookcall.Answer, error) {
	for tries := 1; ; tries++ {
		// What is starting goes on starting, even if this call cannot wait for it.
		if err := revive(context.WithoutCancel(ctx)); err != nil {
			return hookcall.Answer{}, err
		}
		question.Wait = time.Until(deadline)
		answer, err := hookcall.Ask(ctx, home(), question)
		if err == nil && !answer.Unjudged || question.Ticket == "" || tries == maxHookTries || time.Now().After(deadline) {
			return answer, err
		}
		time.Sleep(time.Second)
	}
}

// within gives up on work that takes too long, even if the work does not look at its context.
func within[T any](ctx context.Context, limit time.Duration, work func(context.Context) (T, error)) (none T, _ error) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	type result struct {
		value T
		err   error
	}
	done := make(chan result, 1)
	go func() {
		value, err := work(ctx)
		done <- result{value, err}
	}()
	select {
	case got := <-done:
		return got.value, got.err
	case <-ctx.Done():
		return none, fmt.Errorf("it was stopped, or had no answer within %s", limit.Round(time.Second))
	}
}
