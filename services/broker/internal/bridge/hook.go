package bridge

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	commonv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/common/v1"
	gatewayv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/gateway/v1"
	"github.com/sallyport-mcp/sallyport/pkg/mcpreply"
	"github.com/sallyport-mcp/sallyport/pkg/rawjson"
	"github.com/sallyport-mcp/sallyport/pkg/terms"
	"github.com/sallyport-mcp/sallyport/services/broker/internal/backend"
	"github.com/sallyport-mcp/sallyport/services/broker/internal/entry"
	"github.com/sallyport-mcp/sallyport/services/internal/callpaths"
	"github.com/sallyport-mcp/sallyport/services/internal/flight"
	"github.com/sallyport-mcp/sallyport/services/internal/hookcall"
	"github.com/sallyport-mcp/sallyport/services/internal/mcpwire"
	"github.com/sallyport-mcp/sallyport/services/internal/owntools"
	"github.com/sallyport-mcp/sallyport/services/internal/shellcmd"
	"github.com/sallyport-mcp/sallyport/services/internal/values"
	"github.com/sallyport-mcp/sallyport/services/internal/words"
)

var errForHooks = errors.New("that name stands for a client's own tools, which only sallyport hook asks about")

// Judge answers a hook. ctx must end when the hook has gone, so that no approval is spent on nobody.
func (b *Bridge) Judge(ctx context.Context, question hookcall.Question) hookcall.Answer {
	answer, err := b.judge(ctx, question)
	if err != nil {
		return hookcall.Answer{Unjudged: true, Reason: words.HookFailed(err)}
	}
	return answer
}

func (b *Bridge) judge(ctx context.Context, question hookcall.Question) (hookcall.Answer, error) {
	if question.Gated != nil {
		b.announced.add(question.Session, question.Gated)
		return hookcall.Answer{Allowed: true}, nil
	}
	saved, err := b.entryOfProject(question.Dir)
	switch {
	case err != nil:
		return hookcall.Answer{}, err
	case question.Said != "":
		return hookcall.Answer{Allowed: true}, say(ctx, saved, question)
	case question.Result != nil:
		b.takeResult(ctx, saved, question)
		return hookcall.Answer{Allowed: true}, nil
	}
	return b.judgeOwn(ctx, saved, question)
}

func (b *Bridge) judgeOwn(ctx context.Context, saved *entry.Entry, question hookcall.Question) (hookcall.Answer, error) {
	asked, machine := ownCallOf(saved, question), callpaths.On(projectOf(saved, question.Dir))
	complete(&question.Call, machine)
	arguments, err := json.Marshal(question.Call.Arguments)
	if err != nil {
		return hookcall.Answer{}, fmt.Errorf("writing the call: %w", err)
	}
	deadline := time.Now().Add(question.Wait)
	request := withPaths(toolCall(string(question.Call.Tool), arguments), machine)
	wait := time.Duration(0)
	if question.Ticket != "" {
		wait = patienceUntil(deadline)
		request = resumption(question.Ticket, wait)
	}
	for {
		reply, err := askGateway(ctx, saved, inConversation(request, question.Session), wait)
		if err != nil {
			return hookcall.Answer{}, err
		}
		if permit := permitIn(reply); permit != nil {
			if values.Wanted(permit.Labelling) {
				b.awaited.Add(asked, &gatewayv1.Permit{Seal: permit.Seal, Labelling: permit.Labelling, ValuesKey: permit.ValuesKey})
			}
			return b.letThrough(ctx, saved, permit)
		}
		decision := decisionIn(reply)
		wait = patienceUntil(deadline)
		switch {
		case decision.Outcome != terms.Pending:
			return hookcall.Answer{Reason: textOf(reply)}, nil
		case wait <= 0:
			return hookcall.Answer{Ticket: decision.ApprovalRef, Reason: words.HookStillWaiting(decision.ApprovalRef, decision.URL)}, nil
		}
		request = resumption(decision.ApprovalRef, wait)
	}
}

// patienceUntil returns how long one request may wait for a decision.
func patienceUntil(deadline time.Time) time.Duration {
	return max(0, min(time.Until(deadline), flight.Patience)).Truncate(time.Second)
}

func resumption(ticket string, wait time.Duration) *mcpwire.Message {
	return toolCall(terms.ResumeTool, rawjson.Object{}.Set("approval_ref", ticket).Set("wait_seconds", int(wait.Seconds())).Bytes())
}

// complete adds what an approver should know of a call on this machine.
func complete(c *owntools.Call, machine *callpaths.Machine) {
	args := &c.Arguments
	args.Program, args.LinksTo = "", ""
	if args.Path != "" && machine.Target(args.Path) != machine.Name(args.Path) {
		args.LinksTo = machine.Target(args.Path)
	}
	if c.Tool != owntools.Shell {
		return
	}
	// A program is remembered for use in the project. "rm" for ./build must not cover the home directory.
	parsed := shellcmd.Parse(args.Command)
	paths := machine.Find(map[string]any{"command": args.Command, "cwd": args.Cwd})
	outside := slices.ContainsFunc(paths.Paths, func(path string) bool { return !callpaths.InProject(path) })
	if parsed.Literal && !outside && !paths.TooMany {
		args.Program = strings.Join(parsed.Programs, " + ")
	}
}

// projectOf returns the directory that rules take for the project.
func projectOf(saved *entry.Entry, dir string) string {
	if saved.Local.Project == entry.AnyProject {
		return dir
	}
	return saved.Local.Project
}

// holdsHome reports whether a directory is the user's home, or lies above it. All that they own would be in such a project.
func holdsHome(dir string) bool {
	home, _ := os.UserHomeDir() // without one, no directory holds it
	within, err := filepath.Rel(resolved(dir), resolved(home))
	return err == nil && filepath.IsLocal(within)
}

func resolved(path string) string {
	target, _ := filepath.EvalSymlinks(path) // what does not exist is taken as it is written
	return cmp.Or(target, path)
}

// entryOfProject returns the entry of the innermost project that holds a directory.
func (b *Bridge) entryOfProject(dir string) (found *entry.Entry, _ error) {
	names, err := b.entries.Names()
	if err != nil {
		return nil, fmt.Errorf("reading the broker's servers: %w", err)
	}
	for _, name := range names {
		saved, err := b.entries.Load(name)
		if err != nil || !saved.IsForHooks() || !filepath.IsAbs(dir) {
			continue
		}
		holds := saved.Local.Project == entry.AnyProject || callpaths.InProject(callpaths.On(saved.Local.Project).Target(dir))
		if holds && (found == nil || len(saved.Local.Project) > len(found.Local.Project)) {
			found = saved
		}
	}
	if found == nil {
		return nil, fmt.Errorf("it has no rules for %s; the user can mend that there with: sallyport init", dir)
	}
	if found.Local.Project == entry.AnyProject && holdsHome(dir) {
		return nil, fmt.Errorf("%s holds the whole home directory, and is no project; the user must start the client in a project's own", dir)
	}
	return found, nil
}

func toolCall(name string, arguments json.RawMessage) *mcpwire.Message {
	meta := rawjson.Object{mcp.MetaKeyClientCapabilities: []byte("{}")}.Set(mcp.MetaKeyProtocolVersion, terms.StatelessRevision)
	params := rawjson.Object{"arguments": arguments}.Set("name", name).Set("_meta", meta)
	m, _ := mcpwire.Parse(mcpwire.Encode([]byte("1"), mcpwire.CallTool, params.Bytes())) // it was written just now
	return m
}

func askGateway(ctx context.Context, saved *entry.Entry, m *mcpwire.Message, wait time.Duration) (*commonv1.Reply, error) {
	ctx, cancel := context.WithTimeout(ctx, wait+backend.Patience)
	defer cancel()
	session := &backend.Session{Entry: saved, Revision: terms.StatelessRevision}
	return session.Send(ctx, m, func(*mcpwire.Message) {})
}

func decisionIn(reply *commonv1.Reply) (decision mcpreply.Decision) {
	result, _ := rawjson.ParseObject(reply.Result)                           // an error has no decision
	_ = json.Unmarshal(result.Object("_meta")[terms.DecisionKey], &decision) // and neither has a stored result
	return decision
}

func textOf(reply *commonv1.Reply) string {
	var said struct {
		Content [1]struct{ Text string }
		Message string
	}
	_ = json.Unmarshal(reply.Result, &said) // it has one of the two
	_ = json.Unmarshal(reply.Error, &said)
	return cmp.Or(said.Content[0].Text, said.Message, "Sallyport refused this call.")
}

// letThrough reports a permit as used. A ticket is ended before the client hears, so that the same call again is asked about again.
func (b *Bridge) letThrough(ctx context.Context, saved *entry.Entry, permit *gatewayv1.Permit) (hookcall.Answer, error) {
	if permit.ToolsDigest != saved.Pin.Digest {
		return hookcall.Answer{}, backend.ErrOtherPin
	}
	report := &gatewayv1.CompleteRequest{Seal: permit.Seal, LetThrough: true}
	onTicket := permit.ApprovalRef != ""
	if onTicket {
		report.Reply, report.Delivered = words.LetThrough(), true
	}
	reporting := b.recorder.Record(ctx, "reporting a call of "+saved.Name, nil, func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, backend.Patience)
		defer cancel()
		_, err := backend.API(saved).Complete(ctx, report)
		return err
	})
	if onTicket {
		reporting.Wait()
	}
	return hookcall.Answer{Allowed: true, Approved: onTicket}, nil
}
