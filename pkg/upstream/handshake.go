package upstream

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	commonv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/common/v1"
	registryv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/registry/v1"
	"github.com/sallyport-mcp/sallyport/pkg/buildinfo"
	"github.com/sallyport-mcp/sallyport/pkg/exposed"
	"github.com/sallyport-mcp/sallyport/pkg/rawjson"
	"github.com/sallyport-mcp/sallyport/pkg/terms"
)

// lastStatefulRevision is what is offered to a server of the earlier era, which answers with the revision that it speaks.
const lastStatefulRevision = "2025-11-25"

var clientInfo = rawjson.Object{}.Set("name", "sallyport").Set("version", buildinfo.Version())

// probeTimeout is how long a server has to answer the question that only the stateless revision knows.
const probeTimeout = 5 * time.Second

// capabilities returns what a server is told of its client. A person can always be asked, through the client or not.
// Sampling and roots must be exposed and, where the client is known, be its own.
func capabilities(expose []string, client *commonv1.Client) rawjson.Object {
	declared := rawjson.Object{"elicitation": []byte(`{"form":{},"url":{}}`)}
	own, _ := rawjson.ParseObject(client.GetCapabilities()) // a client that declares none has none
	for _, name := range []string{exposed.Sampling, exposed.Roots} {
		if slices.Contains(expose, name) && (client == nil || own[name] != nil) {
			declared.Set(name, own.Object(name))
		}
	}
	if slices.Contains(expose, apps) {
		declared["extensions"] = []byte(appsExtension)
	}
	return declared
}

// Connect returns an open session in a known revision. If version is empty it finds out which, and may dial several times.
func Connect(ctx context.Context, version string, expose []string, dial func(context.Context) (*Session, error)) (*Session, error) {
	undialled := false
	try := func(open func(*Session) error) (*Session, error) {
		session, err := dial(ctx)
		undialled = err != nil
		if undialled {
			return nil, err
		}
		session.declared = capabilities(expose, session.Client)
		if session.FollowsRoots && session.declared[exposed.Roots] != nil {
			session.declared[exposed.Roots] = []byte(`{"listChanged":true}`)
		}
		if err := open(session); err != nil {
			session.Close()
			return nil, err
		}
		return session, nil
	}
	if version != "" {
		return try(func(s *Session) error { return s.open(ctx, version) })
	}
	session, err := try(func(s *Session) error { return s.probe(ctx) })
	if err == nil || undialled {
		return session, err
	}
	unanswered := errors.Is(err, context.DeadlineExceeded)
	if session, err = try(func(s *Session) error { return s.open(ctx, "") }); err != nil && unanswered && ctx.Err() == nil {
		// A stateless server that is slow to start misses the first question, and refuses the second.
		if late, lateErr := try(func(s *Session) error { return s.discover(ctx) }); lateErr == nil {
			return late, nil
		}
	}
	return session, err
}

// probe opens a session in whichever era the server speaks. A process that is still there is asked to initialize,
// so most are started only once. One that is slow to answer is not ended: it may be npx, whose half-made installation would stay.
func (s *Session) probe(ctx context.Context) error {
	err := within(ctx, probeTimeout, s.discover)
	slow := errors.Is(err, context.DeadlineExceeded)
	if s.remote != nil || !slow && !errors.Is(err, ErrRefused) {
		return err
	}
	patience := probeTimeout
	if deadline, ok := ctx.Deadline(); ok && slow {
		patience = time.Until(deadline) / 2 // the rest is for a fresh process, if the question has hung this one
	}
	s.version.Store(new(""))
	err = within(ctx, patience, func(ctx context.Context) error { return s.open(ctx, "") })
	if slow && errors.Is(err, ErrRefused) {
		return within(ctx, probeTimeout, s.discover)
	}
	return err
}

func within(ctx context.Context, limit time.Duration, ask func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	return ask(ctx)
}

// discover asks whether the server speaks the stateless revision, and if so opens the session in it.
// An earlier server may refuse, ignore the question or exit.
func (s *Session) discover(ctx context.Context) error {
	s.version.Store(new(terms.StatelessRevision))
	result, err := s.result(ctx, "server/discover", rawjson.Object{})
	if err != nil {
		return err
	}
	var versions []string
	if json.Unmarshal(result["supportedVersions"], &versions) != nil || !slices.Contains(versions, terms.StatelessRevision) {
		return errors.New("the server does not speak revision " + terms.StatelessRevision)
	}
	s.learn(result)
	return nil
}

// open starts the session in a known revision, or in the earlier era if version is empty.
func (s *Session) open(ctx context.Context, version string) error {
	if version >= terms.StatelessRevision {
		s.version.Store(&version)
		return nil
	}
	params := rawjson.Object{}.Set("protocolVersion", cmp.Or(version, lastStatefulRevision)).Set("clientInfo", clientInfo).Set("capabilities", s.declared)
	result, err := s.result(ctx, "initialize", params)
	if err != nil {
		return err
	}
	// A server that names no revision of this era has still answered as one does, and is taken to speak what it was offered.
	spoken := result.String("protocolVersion")
	if _, err := time.Parse(time.DateOnly, spoken); err != nil || spoken >= terms.StatelessRevision {
		spoken = params.String("protocolVersion")
	}
	s.version.Store(&spoken)
	s.learn(result)
	if err := s.tellInitialized(ctx); err != nil {
		return err
	}
	s.standBy()
	return nil
}

// tellInitialized ends the handshake. Some servers refuse every notification and work all the same.
// Others have all their tools only after this one, so a refusal counts as their way only the second time.
func (s *Session) tellInitialized(ctx context.Context) error {
	for range 2 {
		err := s.notify(ctx, "notifications/initialized", rawjson.Object{})
		if rejected, ok := errors.AsType[*rejection](err); !ok || rejected.atTheDoor() || rejected.status >= http.StatusBadGateway {
			return err
		}
	}
	return nil
}

func (s *Session) learn(result rawjson.Object) {
	s.instructions = result.String("instructions")
	s.offers = result.Object("capabilities")
}

// setLevel tells a server of the earlier era what a client wants to hear, unless it knows.
func (s *Session) setLevel(ctx context.Context, level string) {
	if level == "" || s.offers["logging"] == nil {
		return
	}
	if known := s.level.Swap(&level); known == nil || *known != level {
		_, _ = s.Request(ctx, "logging/setLevel", rawjson.Object{}.Set("level", level)) // the call matters more than its log
	}
}

// Catalog lists every page of the server's tools.
func (s *Session) Catalog(ctx context.Context, limits Limits) (*registryv1.Catalog, error) {
	catalog := &registryv1.Catalog{ProtocolVersion: s.Version(), Instructions: s.instructions, Apps: s.declared["extensions"] != nil}
	begun := false
	tools, err := Pages{
		Member: "tools",
		Fetch:  func(params rawjson.Object) (rawjson.Object, error) { return s.result(ctx, "tools/list", params) },
		Check: func(pages, tools, size int) error {
			begun = true
			return limits.checkList(max(pages-1, tools), size)
		},
	}.All()
	_, unknown := errors.AsType[noMethod](err)
	if !begun && (unknown || declined(err) && s.offers["tools"] == nil && (s.offers != nil || s.toolless(ctx))) {
		return catalog, nil
	} else if err != nil {
		return nil, err
	}
	for _, tool := range tools {
		catalog.Tools = append(catalog.Tools, tool)
	}
	return catalog, nil
}

// toolless asks a stateless server whether it has no tools at all.
func (s *Session) toolless(ctx context.Context) bool {
	return s.discover(ctx) == nil && s.offers["tools"] == nil
}

// Limits bounds what a server can send.
type Limits struct {
	// Result is in bytes.
	Result int
	Tools  int
}

// Exceeded is the error for a limit. Its text holds none of the server's words.
type Exceeded string

func (e Exceeded) Error() string { return string(e) }

func (l Limits) checkList(tools, size int) error {
	switch {
	case tools > l.Tools:
		return Exceeded(fmt.Sprintf("the server's list is over the limit of %d tools", l.Tools))
	case size > l.Result:
		return l.tooLarge()
	}
	return nil
}

func (l Limits) tooLarge() Exceeded {
	return Exceeded("the server's answer is over the result limit of " + humanize.IBytes(uint64(l.Result)))
}
