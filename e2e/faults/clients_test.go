package faults_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/sallyport-mcp/sallyport/e2e/internal/harness"
	"github.com/sallyport-mcp/sallyport/e2e/internal/history"
	"github.com/sallyport-mcp/sallyport/gen/go/sallyport/identity/v1/identityv1connect"
	"github.com/sallyport-mcp/sallyport/gen/go/sallyport/workflow/v1/workflowv1connect"
)

// storm is the clients' side of a run, and what they have seen.
type storm struct {
	// since is when the latest fault began.
	since time.Time
	*harness.Tenant
	// agent and session are clients whose tokens stand throughout. session works a dry run.
	agent, session *harness.Client
	gateways       []string
	boxed          *harness.Fixture
	desk           desk
	// waiting gives, for a call of the tool "wait" that has arrived, the channel to close for its answer.
	waiting chan chan struct{}

	mu      sync.Mutex
	history history.History
}

// client is one of those that make the load, with its own share of the seed.
type client struct {
	*storm
	*rand.Rand
	name  string
	calls int
	// patient is set for one that abandons no request.
	patient bool
}

// post sends a request to either gateway. One in ten is abandoned, so that the reply to a write that succeeded is lost.
func (c *client) post(path string, message harness.Message) (status int, answer gjson.Result) {
	patience := 30 * time.Second
	if c.IntN(10) == 0 && !c.patient {
		patience = time.Duration(1+c.IntN(20)) * time.Millisecond
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	req, _ := http.NewRequestWithContext(ctx, http.MethodPost, c.gateways[c.IntN(len(c.gateways))]+path, strings.NewReader(message.Body)) // the URL is valid
	req.Header = message.Header
	res, err := http.DefaultClient.Do(req)
	if err != nil {
		return 0, answer
	}
	defer res.Body.Close()
	body, err := io.ReadAll(res.Body)
	if err != nil {
		return 0, answer
	}
	return res.StatusCode, gjson.ParseBytes(body[max(0, bytes.IndexByte(body, '{')):])
}

func (c *client) api(procedure, body string) (int, gjson.Result) {
	return c.post(procedure, harness.Message{Header: http.Header{"Content-Type": {"application/json"}, "Authorization": {"Bearer " + c.Admin}}, Body: body})
}

// begin notes a call, and returns it with its arguments.
func (c *client) begin(authority string) (*history.Call, string) {
	c.calls++
	name, call := fmt.Sprint(c.name, "-", c.calls), &history.Call{Authority: authority, Began: time.Now(), Mocked: authority == "mock"}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.history.Calls[name] = call
	return call, `{"call":"` + name + `"}`
}

// send makes a request for a call in a trace of its own. The trace is not sampled, and still reaches the audit row.
func (c *client) send(call *history.Call, message harness.Message) gjson.Result {
	trace := fmt.Sprintf("%016x%016x", c.Uint64(), c.Uint64())
	message.Header.Set("Traceparent", "00-"+trace+"-00f067aa0ba902b7-00")
	c.mu.Lock()
	call.Traces = append(call.Traces, trace)
	c.mu.Unlock()
	_, answer := c.post("/mcp", message)
	return answer.Get("result")
}

func (c *client) act() {
	switch c.IntN(7) {
	case 0, 1:
		c.work([]string{"bank__work", "kept__work", "boxed__fork"}[c.IntN(3)])
	case 2:
		call, arguments := c.begin("mock")
		c.send(call, c.session.ToolCall("bank__work", arguments))
	case 3:
		c.withdraw()
	case 4:
		c.converse()
	default:
		c.hold()
	}
}

// work makes a call that is allowed. The sandboxed tool leaves a child behind, which has the mark.
func (c *client) work(tool string) {
	call, arguments := c.begin("agent")
	arguments = strings.Replace(arguments, "{", `{"mark":"`+c.boxed.Dir+`",`, 1)
	c.send(call, c.agent.ToolCall(tool, arguments))
}

// duringACall makes a fault after the server has received a call, and before it answers.
func (c *client) duringACall(t *testing.T, fault func()) {
	harness.Until(t, "a call waits at the server", func() bool {
		answered := make(chan struct{})
		go func() {
			defer close(answered)
			c.work("bank__wait")
		}()
		select {
		case release := <-c.waiting:
			fault()
			close(release)
			<-answered
			return true
		case <-answered:
			return false
		}
	})
}

// withdraw uses a new token, revokes it, and uses it again.
func (c *client) withdraw() {
	status, minted := c.api(identityv1connect.TokenServiceCreateTokenProcedure, `{"agent":"coder"}`)
	if status != http.StatusOK {
		return
	}
	id := minted.Get("id").Str
	for i := range 6 {
		if i == 4 {
			if status, _ := c.api(identityv1connect.TokenServiceRevokeTokenProcedure, `{"id":"`+id+`"}`); status == http.StatusOK {
				c.mu.Lock()
				c.history.Withdrawn[id] = time.Now()
				c.mu.Unlock()
			}
		}
		call, arguments := c.begin(id)
		message := c.agent.ToolCall("bank__work", arguments)
		message.Header.Set("Authorization", "Bearer "+minted.Get("token").Str)
		c.send(call, message)
	}
}

// converse sends in a new conversation, which both gateways may then have cached, reads what marks it, and sends again.
// The last call names no conversation, and so has the marks of them all.
func (c *client) converse() {
	talk := c.agent.In(fmt.Sprint(c.name, "-", c.calls))
	marked := false
	for i, tool := range []string{"send", "send", "read", "send", "send", "send"} {
		if i == 5 {
			talk = c.agent
		}
		call, arguments := c.begin("agent")
		c.mu.Lock()
		call.AfterMark = marked
		c.mu.Unlock()
		result := c.send(call, talk.ToolCall("bank__"+tool, arguments))
		marked = marked || tool == "read" && result.Get("content.0.text").Str == "done"
	}
}

// hold makes a call that is held, and races votes, a revocation and resumptions on its ticket.
func (c *client) hold() {
	call, arguments := c.begin("agent")
	ref := c.send(call, c.agent.ToolCall("bank__pay", arguments)).Get("_meta.sallyport/decision.approval_ref").Str
	if ref == "" {
		return
	}
	for _, verbs := range [][]string{{"approve", "resume", []string{"deny", "revoke", "resume", "resume"}[c.IntN(4)]}, {"resume", "resume", "resume"}} {
		var racing sync.WaitGroup
		for _, verb := range verbs {
			racer := &client{storm: c.storm, Rand: rand.New(rand.NewPCG(c.Uint64(), 0))}
			racing.Go(func() {
				op := history.Operation{Verb: verb, Began: time.Now()}
				op.Answer, op.Ended = racer.operate(call, ref, verb), time.Now()
				c.mu.Lock()
				defer c.mu.Unlock()
				call.Ticket = append(call.Ticket, op)
			})
		}
		racing.Wait()
	}
}

var procedures = map[string]string{
	"approve": workflowv1connect.ApprovalServiceApproveProcedure,
	"deny":    workflowv1connect.ApprovalServiceDenyProcedure,
	"revoke":  workflowv1connect.ApprovalServiceRevokeProcedure,
}

func (c *client) operate(call *history.Call, ref, verb string) string {
	if verb != "resume" {
		status, answer := c.api(procedures[verb], `{"ref":"`+ref+`"}`)
		switch {
		case status == http.StatusOK:
			return "done"
		case answer.Get("code").Str == "failed_precondition":
			return "refused"
		}
		return ""
	}
	result := c.send(call, c.agent.Resumption(ref, 0))
	switch decision := result.Get("_meta.sallyport/decision"); {
	case result.Get("content.0.text").Str == "done":
		return "ran"
	case strings.Contains(result.Get("content.0.text").Str, "The wait ended early"):
		// It is called pending so that a model tries again, and says nothing of the ticket.
	case decision.Get("approval_ref").Exists():
		return decision.Get("outcome").Str
	}
	return "" // a service was down, perhaps after it had acted
}
