package pipeline

import (
	"context"
	"sync"

	commonv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/common/v1"
	"github.com/sallyport-mcp/sallyport/pkg/exposed"
	"github.com/sallyport-mcp/sallyport/pkg/mcpreply"
	"github.com/sallyport-mcp/sallyport/pkg/rawjson"
	"github.com/sallyport-mcp/sallyport/services/internal/mcpwire"
)

// linkPrompt asks a client to open a page of the console. Accepting that settles nothing: the page asks its visitor to sign in.
func linkPrompt(id, url, message string) *commonv1.Message {
	params := map[string]string{"mode": "url", "url": url, "message": message, "elicitationId": id}
	return &commonv1.Message{Method: exposed.Elicit, Params: rawjson.Marshal(params)}
}

// showLink prompts a client that has a session, and runs await unless or until the client declines.
// It reports, as await does, whether the person has done what the page is for.
func showLink(ctx context.Context, client mcpwire.Client, id string, prompt *commonv1.Message, await func(context.Context) bool) bool {
	waiting, stop := context.WithCancel(ctx)
	var asking sync.WaitGroup
	defer asking.Wait()
	defer stop()
	asking.Go(func() {
		reply, _ := client.Ask(waiting, prompt) // no answer counts as declining
		if mcpreply.Action(reply.GetResult()) != "accept" {
			stop()
		}
	})
	if !await(waiting) {
		return false
	}
	client.Notice(&commonv1.Message{Method: mcpwire.ElicitationComplete, Params: rawjson.Object{}.Set("elicitationId", id).Bytes()})
	return true
}
