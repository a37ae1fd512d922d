package bridge

import (
	"context"
	"errors"
	"time"

	commonv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/common/v1"
	"github.com/sallyport-mcp/sallyport/pkg/rawjson"
	"github.com/sallyport-mcp/sallyport/pkg/terms"
	"github.com/sallyport-mcp/sallyport/services/broker/internal/backend"
	"github.com/sallyport-mcp/sallyport/services/broker/internal/entry"
	"github.com/sallyport-mcp/sallyport/services/broker/internal/message"
	"github.com/sallyport-mcp/sallyport/services/internal/mcpwire"
)

// A client of the earlier era has one session for good. Behind it, the broker opens as many with the gateway as that takes.

const initialized = "notifications/initialized"

// greetingTime is how long a client that starts is kept waiting for the gateway.
const greetingTime = 3 * time.Second

func (c *client) initialize(m *mcpwire.Message) *commonv1.Reply {
	c.closeSession()
	c.note(m)
	defer c.following.Do(func() { go c.follow() })
	ctx, cancel := context.WithTimeout(c.life, greetingTime)
	defer cancel()
	saved, err := c.bridge.entries.Load(c.name)
	if err == nil {
		var greeting *commonv1.Reply
		_, greeting, err = c.open(ctx, saved)
		if greeting != nil {
			return c.restored(saved, offered(saved, greeting))
		}
	}
	c.missed.Store(true)
	return message.Unserved(m, err)
}

func (c *client) note(m *mcpwire.Message) {
	c.wire.Note(m)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.handshake.Note(m)
}

// open returns the session with the gateway and, if it had to open one, the gateway's greeting.
func (c *client) open(ctx context.Context, saved *entry.Entry) (*backend.Session, *commonv1.Reply, error) {
	c.opening.Lock()
	defer c.opening.Unlock()
	c.mu.Lock()
	session, said := c.session, c.handshake.Replay(`"sallyport-open"`)
	c.mu.Unlock()
	if session != nil && session.Entry.Token == saved.Token {
		return session, nil, nil
	}
	if len(said) == 0 {
		return nil, nil, errors.New("the client must send initialize first, or name revision " + terms.StatelessRevision + " in each request")
	}
	ctx, cancel := context.WithTimeout(ctx, backend.Patience)
	defer cancel()
	session = &backend.Session{Entry: saved}
	ignore := func(*mcpwire.Message) {}
	greeting, err := session.Send(ctx, said[0], ignore)
	if err != nil {
		return nil, nil, errors.New(err.Error()) // whatever became of it, the request that needed the session has not left
	}
	result, err := rawjson.ParseObject(greeting.Result)
	if err != nil {
		failure, _ := rawjson.ParseObject(greeting.Error)
		return nil, greeting, errors.New(failure.String("message"))
	}
	session.Revision = result.String("protocolVersion")
	said[0] = &mcpwire.Message{Raw: mcpwire.Encode(nil, initialized, nil), Method: initialized}
	for _, m := range said {
		if _, err := session.Send(ctx, m, ignore); err != nil {
			return nil, nil, errors.New(err.Error())
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.session = session
	return session, greeting, nil
}

func (c *client) forget(session *backend.Session) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.session == session {
		c.session = nil
	}
}

func (c *client) current() *backend.Session {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.session
}

func (c *client) closeSession() {
	if session := c.current(); session != nil {
		c.forget(session)
		session.Close()
	}
}

// notify passes on a notification, which only a session can take.
func (c *client) notify(m *mcpwire.Message) {
	if session := c.current(); session != nil {
		_, _ = session.Send(c.life, m, nil) // a gateway that is away has nothing to cancel
	}
}

// forward passes a request to the gateway. It is sent again only if the gateway turned it away unread.
func (c *client) forward(ctx context.Context, saved *entry.Entry, m *mcpwire.Message) (reply *commonv1.Reply, err error) {
	for range 2 {
		session := &backend.Session{Entry: saved, Revision: m.Revision()}
		if session.Revision == "" {
			if session, _, err = c.open(ctx, saved); err != nil {
				return nil, err
			}
		}
		reply, err = session.Send(ctx, m, c.hear(session))
		if !errors.Is(err, backend.ErrForgotten) {
			break
		}
		c.forget(session)
	}
	return reply, err
}

// follow passes on the gateway's word of changes, and has the client list the tools again after any gap in that.
func (c *client) follow() {
	const shortest, longest = 500 * time.Millisecond, 10 * time.Second
	for pause := shortest; ; pause = min(2*pause, longest) {
		saved, err := c.bridge.entries.Load(c.name)
		var session *backend.Session
		if err == nil {
			session, _, err = c.open(c.life, saved)
		}
		if err == nil {
			err = session.Listen(c.life, func() {
				pause = shortest
				if c.missed.Swap(false) {
					c.conn.Write(message.ToolsChanged)
				}
			}, c.hear(session))
		}
		c.missed.Store(true)
		if errors.Is(err, backend.ErrForgotten) {
			c.forget(session)
		}
		select {
		case <-c.life.Done():
			return
		case <-time.After(pause):
		}
	}
}
