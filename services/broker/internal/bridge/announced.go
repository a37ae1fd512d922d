package bridge

import (
	"crypto/sha256"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sallyport-mcp/sallyport/pkg/rawjson"
	"github.com/sallyport-mcp/sallyport/services/internal/hookcall"
	"github.com/sallyport-mcp/sallyport/services/internal/mcpwire"
)

// A wrapper is not told its client's session, and a hook is. So the hook announces each call to a gated server, and the call that
// then comes with that tool and those arguments is in that session. Any other names no conversation, and meets the marks of them all.

const (
	// maxRemembered bounds the announcements, and the permits that wait for a result.
	maxRemembered = 1024
	// announcementLife allows for a client that asks its user after the hook.
	announcementLife = time.Hour
)

type announcement struct {
	server, tool, session string
	arguments             [sha256.Size]byte
	at                    time.Time
	// takenBy is the wrapper that has sent the call. It may send it again with no hook, to answer a question.
	takenBy *client
}

type announcements struct {
	mu   sync.Mutex
	list []*announcement
}

func digestOf(arguments []byte) [sha256.Size]byte {
	canonical, err := rawjson.Canonical(arguments)
	if err != nil || string(canonical) == "null" {
		canonical = []byte("{}")
	}
	return sha256.Sum256(canonical)
}

func (a *announcements) add(session string, call *hookcall.Gated) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.list = slices.DeleteFunc(a.list, func(old *announcement) bool { return time.Since(old.at) > announcementLife })
	a.list = slices.Delete(a.list, 0, max(0, len(a.list)+1-maxRemembered))
	added := &announcement{server: call.Server, tool: call.Tool, session: session, arguments: digestOf(call.Arguments), at: time.Now()}
	a.list = append(a.list, added)
}

// sessionOf returns the session that has announced a wrapper's call, or "" if none has or several could have.
func (a *announcements) sessionOf(c *client, m *mcpwire.Message) string {
	a.mu.Lock()
	defer a.mu.Unlock()
	if len(a.list) == 0 || m.Method != mcpwire.CallTool {
		return ""
	}
	arguments, tool := digestOf(m.Params["arguments"]), hookcall.Plain(m.Subject())
	var open []*announcement
	repeated, latest := "", ""
	for _, each := range a.list {
		fits := each.server == c.name && each.arguments == arguments && strings.HasSuffix(each.tool, tool)
		if fits && each.takenBy == nil {
			open = append(open, each)
		}
		if each.takenBy == c {
			latest = each.session
		}
		if each.takenBy == c && fits {
			repeated = each.session
		}
	}
	if len(open) == 0 {
		return repeated
	}
	// Of several sessions, a wrapper goes on in the one that it was last in.
	if slices.ContainsFunc(open, func(each *announcement) bool { return each.session != open[0].session }) {
		open = slices.DeleteFunc(open, func(each *announcement) bool { return each.session != latest })
	}
	if len(open) == 0 {
		return ""
	}
	open[0].takenBy = c
	return open[0].session
}
