package broker

import (
	"context"
	"encoding/json"

	"github.com/sallyport-mcp/sallyport/pkg/rawjson"
	"github.com/sallyport-mcp/sallyport/services/broker/internal/bridge"
	"github.com/sallyport-mcp/sallyport/services/broker/internal/entry"
	"github.com/sallyport-mcp/sallyport/services/internal/hookcall"
	"github.com/sallyport-mcp/sallyport/services/internal/socket"
)

// serveHook answers the one question of a connection.
func serveHook(ctx context.Context, conn *socket.Conn, servers *bridge.Bridge) {
	var question hookcall.Question
	if line, err := conn.Read(); err != nil || json.Unmarshal(line, &question) != nil {
		return
	}
	ctx, hookGone := context.WithCancel(ctx)
	defer hookGone()
	go func() {
		_, _ = conn.Read() // a hook says no more, so this returns when the connection ends
		hookGone()
	}()
	conn.Write(rawjson.Marshal(servers.Judge(ctx, question)))
}

// AnyProject stands for whichever directory a client is in, unless that is in a project with a server of its own.
const AnyProject = entry.AnyProject

// ConnectProject is Connect for the server that stands for the own tools of a project's clients. A project has one such server,
// so any other is forgotten. A running broker that is too old for hooks is replaced.
func (h Home) ConnectProject(ctx context.Context, connection Connection, project string) error {
	earlier, err := h.HookedProjects()
	if err != nil {
		return err
	}
	connection.Server = &Server{Project: project}
	connected, err := h.Connect(ctx, connection)
	if err != nil {
		return err
	}
	if other := earlier[project]; other != "" && other != connected.Name {
		if _, err := h.Disconnect(ctx, other); err != nil {
			return err
		}
	}
	if running, ok := h.tell(ctx, hello{}); !ok || running.TakesHooks {
		return nil
	}
	if _, err := h.Stop(ctx); err != nil {
		return err
	}
	_, err = h.Start(ctx)
	return err
}

// HookedProjects returns the server that stands for each project's own tools, by the project's directory.
func (h Home) HookedProjects() (map[string]string, error) {
	names, err := h.entries().Names()
	projects := map[string]string{}
	for _, name := range names {
		if saved, err := h.entries().Load(name); err == nil && saved.IsForHooks() {
			projects[saved.Local.Project] = name
		}
	}
	return projects, err
}
