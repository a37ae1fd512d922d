package endpoint

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	commonv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/common/v1"
	registryv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/registry/v1"
	"github.com/sallyport-mcp/sallyport/pkg/exposed"
	"github.com/sallyport-mcp/sallyport/pkg/rawjson"
	"github.com/sallyport-mcp/sallyport/pkg/serverdef"
	"github.com/sallyport-mcp/sallyport/pkg/upstream"
	"github.com/sallyport-mcp/sallyport/services/gateway/internal/pipeline"
	"github.com/sallyport-mcp/sallyport/services/internal/mcpwire"
)

const (
	promptsChanged   = "notifications/prompts/list_changed"
	resourcesChanged = "notifications/resources/list_changed"

	// ackTimeout is how long a client that starts to listen waits for the servers to be listening too.
	ackTimeout = 2 * time.Second
	// relisten is the pause before a server whose word of changes has stopped is asked again.
	relisten = 30 * time.Second
)

// shown identifies what a client is shown of some servers.
func shown(servers []*registryv1.PinnedServer) string {
	var parts []string
	for _, server := range servers {
		parts = append(parts, fmt.Sprint(server.DefinitionDigest, server.ToolsDigest, server.Pin))
	}
	return strings.Join(parts, " ")
}

// followLists calls changed with the notification for each list that changes, until ctx ends or the token no longer stands.
// known is what the client has been shown. Tools change with a pin; resources and prompts also on their server's word.
func (e *Endpoint) followLists(
	ctx context.Context, origin pipeline.Origin, known string, listening func(), changed func(method, now string),
) {
	stop, heard := func() {}, ""
	defer func() { stop() }()
	look := func(as context.Context) error {
		servers, err := e.servers(as, origin.Scope)
		if err != nil {
			return err
		}
		now := shown(servers)
		if now != heard {
			stop()
			heard, stop = now, e.hearServers(as, origin, servers, func(method string) { changed(method, now) })
		}
		if now != known {
			known = now
			changed(mcpwire.ToolsChanged, now)
			for method, feature := range map[string]string{promptsChanged: exposed.Prompts, resourcesChanged: exposed.Resources} {
				if len(exposing(servers, feature)) > 0 {
					changed(method, now)
				}
			}
		}
		return nil
	}
	_ = look(ctx) // it looks again in a moment
	listening()
	e.Peers.FollowConfiguration(ctx, origin.Credential, look)
}

// hearServers listens to the servers that expose lists of their own, but for those that are launched anew for each call.
func (e *Endpoint) hearServers(
	ctx context.Context, origin pipeline.Origin, servers []*registryv1.PinnedServer, changed func(method string),
) (stop func()) {
	ctx, stop = context.WithCancel(ctx)
	patience, cancel := context.WithTimeout(ctx, ackTimeout)
	defer cancel()
	for _, server := range servers {
		if definition := server.Definition; exposed.StandIns(definition.Expose) == nil || definition.Url == "" && !serverdef.Kept(definition) {
			continue
		}
		waiting, acknowledged := context.WithCancel(patience)
		defer func() { <-waiting.Done() }()
		hear := func(notice *commonv1.Message) {
			if notice.Method == upstream.Acknowledged {
				acknowledged()
			} else {
				changed(notice.Method)
			}
		}
		go func() {
			for ctx.Err() == nil {
				reply, _ := e.Pipeline.List(ctx, origin, server, exposed.Listen, rawjson.Object{}, hear) // after a failure it asks again
				acknowledged()
				if reply != nil {
					return
				}
				select {
				case <-ctx.Done():
				case <-time.After(relisten):
				}
			}
		}()
	}
	return stop
}

// serveSessionStream serves the stream for what belongs to no request. It ends with its session or its token, and when the gateway drains.
func (e *Endpoint) serveSessionStream(ctx context.Context, x *exchange) error {
	if !x.accepts(eventsType) {
		return refuse(http.StatusBadRequest, "the Accept header must name %s", eventsType)
	}
	s, out := x.session, x.newResponse(streamKeepAlive)
	defer out.close()
	if !s.stream.CompareAndSwap(nil, out) {
		return refuse(http.StatusConflict, "the session has this stream open already")
	}
	defer s.stream.Store(nil)
	out.showLife()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.life, cancel)()

	s.mu.Lock()
	known := s.shown
	s.mu.Unlock()
	e.followLists(ctx, x.origin, known, func() {}, func(method, now string) {
		if s.tell(&commonv1.Message{Method: method}) {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.shown = now
		}
	})
	return nil
}
