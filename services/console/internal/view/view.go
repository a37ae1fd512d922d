// Package view draws the pages. It calls no RPC.
//
// templ keeps outside text from becoming markup. Render then writes every invisible or reordering character as an
// escape, wherever on the page it stands, so no template can forget to.
package view

import (
	"context"
	"crypto/sha256"
	"embed"
	"encoding/hex"
	"fmt"
	"hash/crc32"
	"net/http"
	"strings"

	"github.com/a-h/templ"
	"google.golang.org/protobuf/proto"

	commonv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/common/v1"
	policyv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/policy/v1"
	workflowv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/workflow/v1"
	"github.com/sallyport-mcp/sallyport/pkg/printable"
	"github.com/sallyport-mcp/sallyport/pkg/terms"
)

// Visitor is whom a page is drawn for.
type Visitor struct {
	// Caller is nil before sign-in.
	Caller  *commonv1.Caller
	FormKey string
	Notice  Notice
	// Address is the page's own. Reopened is set if the browser is at another, to which it sent a form.
	Address  string
	Reopened bool
	// Draft is a form that did nothing, encoded, for a page that cannot show it to carry on.
	Draft string
	// Pauses are the tenant's, unless they could not be read.
	Pauses       []*policyv1.Pause
	PausesUnread bool
}

// Notice says how the last action went.
type Notice struct {
	Text string
	Bad  bool
}

type visitorKey struct{}

// Render returns a page, or a part of one, as HTML.
func Render(ctx context.Context, to Visitor, page templ.Component) (string, error) {
	var html strings.Builder
	err := page.Render(context.WithValue(ctx, visitorKey{}, to), &html)
	return printable.Text(html.String()), err
}

func visitor(ctx context.Context) Visitor { return ctx.Value(visitorKey{}).(Visitor) }

// Admin reports whether the visitor may change the configuration.
func (v Visitor) Admin() bool { return v.Caller.GetRole() == terms.Admin }

// Member reports whether the visitor sees only what concerns them.
func (v Visitor) Member() bool { return v.Caller.GetRole() == terms.Member }

func (v Visitor) mayRevoke(a *workflowv1.Approval) bool {
	return v.Caller.Role != terms.Auditor && (a.State == terms.Pending || a.State == terms.Approved)
}

// Version changes whenever what a live region is drawn from does.
func Version(sources ...proto.Message) string {
	sum := sha256.New()
	for _, source := range sources {
		wire, _ := proto.MarshalOptions{Deterministic: true}.Marshal(source) // it has just been unmarshalled
		sum.Write(wire)
	}
	return hex.EncodeToString(sum.Sum(nil)[:8])
}

// poll makes an element replace itself whenever the address has something newer than version.
func poll(address, version string) templ.Attributes {
	return templ.Attributes{"hx-get": address, "hx-vals": `{"seen":"` + version + `"}`, "hx-trigger": "every 2s", "hx-swap": "outerHTML"}
}

//go:embed static
var static embed.FS

// Static serves the style sheet and the scripts under /static/.
func Static() http.Handler {
	files := http.FileServerFS(static)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "max-age=86400")
		files.ServeHTTP(w, r)
	})
}

// asset returns an address that changes with the file, so that no browser keeps an old one.
func asset(name string) string {
	content, _ := static.ReadFile("static/" + name) // a missing file shows as a failed request
	return fmt.Sprintf("/static/%s?v=%x", name, crc32.ChecksumIEEE(content))
}
