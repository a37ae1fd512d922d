package proxy

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/net/http/httpguts"

	proxyv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/proxy/v1"
	"github.com/sallyport-mcp/sallyport/pkg/buildinfo"
	"github.com/sallyport-mcp/sallyport/pkg/netguard"
	"github.com/sallyport-mcp/sallyport/pkg/printable"
	"github.com/sallyport-mcp/sallyport/pkg/secretref"
	"github.com/sallyport-mcp/sallyport/pkg/serverdef"
	"github.com/sallyport-mcp/sallyport/pkg/upstream"
	"github.com/sallyport-mcp/sallyport/services/proxy/internal/program"
	"github.com/sallyport-mcp/sallyport/services/proxy/internal/slots"
)

// dialer starts or reaches one server, as often as it is asked to.
type dialer struct {
	service  *Service
	tenant   string
	target   *proxyv1.Target
	progress func(string)
	// holder may give up the sandbox for another, and spare is set if that is started ahead of its call. Both may be nil.
	holder slots.Holder
	spare  *spare
	// process is the latest that it launched.
	process atomic.Pointer[launched]
	// startTime is set by inspect, for a server that is launched.
	startTime time.Duration
}

func (d *dialer) dial(ctx context.Context) (*upstream.Session, error) {
	definition := d.target.GetDefinition()
	if !slices.Equal(serverdef.References(definition), slices.Sorted(maps.Keys(d.target.GetSecrets()))) {
		return nil, upstream.Plain{Err: errors.New("the request does not hold exactly the secrets that the definition refers to")}
	}
	if definition.GetUrl() != "" {
		return d.remote(ctx)
	}
	prepared, err := d.prepare(ctx)
	if err != nil {
		return nil, err
	}
	for _, mount := range prepared.Mounts {
		defer mount.Source.Close()
	}
	process, err := d.launch(ctx, prepared)
	if err != nil {
		return nil, upstream.Plain{Err: err}
	}
	d.process.Store(process)
	session := upstream.OverStdio(process.Stdin, process.Stdout, d.service.config.Limits)
	session.OnClose = process.close
	return session, nil
}

// errUnprepared keeps an installer's words, which are for admins, from an agent.
var errUnprepared = upstream.Plain{Err: errors.New("the server's program could not be prepared")}

func (d *dialer) prepare(ctx context.Context) (*program.Program, error) {
	prepared, err := d.service.programs.Prepare(ctx, d.tenant, d.target.GetDefinition(), func(line string) {
		if d.progress != nil {
			d.progress(line)
		}
	})
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errUnprepared, err)
	}
	if len(prepared.Command) == 0 {
		return nil, upstream.Plain{Err: errors.New("the request has no command")}
	}
	return prepared, nil
}

// remarks returns what the sandbox has stopped the server from doing since it was last asked.
func (d *dialer) remarks() (remarks []string) {
	if process := d.process.Load(); process != nil {
		for _, remark := range process.remarks() {
			remarks = append(remarks, secretref.Mask(remark, d.target.GetSecrets()))
		}
	}
	return remarks
}

// startFailure words for an admin why a server did not start. It may quote the server, with its secrets masked.
func (d *dialer) startFailure(err error, remarks []string) string {
	if blocked, ok := errors.AsType[*netguard.Blocked](err); ok {
		err = blocked
	} else if failed, ok := errors.AsType[*url.Error](err); ok {
		err = failed.Err // without the URL, which can hold a credential
	}
	text := secretref.Mask(strings.Join(append([]string{err.Error()}, remarks...), "; "), d.target.GetSecrets())
	if process := d.process.Load(); process != nil {
		if said := strings.TrimSpace(secretref.Mask(process.Stderr(), d.target.GetSecrets())); said != "" {
			text += "; its standard error ends with:\n" + said[max(0, len(said)-2000):]
		}
	}
	return printable.Text(text)
}

func (d *dialer) remote(ctx context.Context) (*upstream.Session, error) {
	definition, secrets := d.target.Definition, d.target.Secrets
	header := http.Header{"User-Agent": {"sallyport/" + buildinfo.Version()}}
	for name, value := range definition.Headers {
		value = secretref.Expand(value, secrets)
		if !httpguts.ValidHeaderFieldValue(value) {
			return nil, upstream.Plain{Err: fmt.Errorf("the secret in the header %s holds a line break or a control character", name)}
		}
		header.Set(name, value)
	}
	if definition.Oauth != nil {
		header.Set("Authorization", "Bearer "+string(secrets[serverdef.AccessToken]))
	}
	return upstream.OverHTTP(ctx, secretref.Expand(definition.Url, secrets), header, d.service.transport(d.tenant), d.service.config.Limits)
}

// transport gives each tenant its own connections, so that none reuses one that its guard would have refused.
func (s *Service) transport(tenant string) *netguard.Transport {
	if known, ok := s.transports.Load(tenant); ok {
		return known.(*netguard.Transport)
	}
	known, _ := s.transports.LoadOrStore(tenant, s.config.Private.For(tenant).Transport(&http.Transport{
		ForceAttemptHTTP2:   true,
		TLSHandshakeTimeout: 10 * time.Second,
		MaxIdleConnsPerHost: 64,
		// Under the 5 s after which Node and uvicorn close theirs: a call sent as that happens has an unknown outcome.
		IdleConnTimeout: 4 * time.Second,
	}))
	return known.(*netguard.Transport)
}
