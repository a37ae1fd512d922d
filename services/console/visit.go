package console

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"connectrpc.com/connect/v2"
	"github.com/a-h/templ"

	"github.com/sallyport-mcp/sallyport/pkg/printable"
	"github.com/sallyport-mcp/sallyport/pkg/rpc"
	"github.com/sallyport-mcp/sallyport/services/console/internal/view"
)

// visit is one request.
type visit struct {
	*console
	ctx context.Context
	w   http.ResponseWriter
	r   *http.Request
	view.Visitor
	// refused is set if the page is drawn to show a form again.
	refused *refused
	// tookEffect is set by the answers that follow a change.
	tookEffect bool
}

// handler answers a visit, or returns an error. That is shown above the form that was sent, or else as a page.
type handler func(*visit) error

func (c *console) serve(handle handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		v := &visit{console: c, ctx: r.Context(), w: w, r: r}
		v.Address = r.URL.RequestURI()
		v.refused, _ = r.Context().Value(refusedKey{}).(*refused)
		if r.ParseForm() != nil {
			v.showFailure(invalid("the form is damaged, or over the limit of %d MiB", maxForm>>20))
			return
		}
		restoreLineFeeds(r.Form)
		restoreLineFeeds(r.PostForm)
		if err := handle(v); err != nil {
			v.fail(err)
		}
	})
}

// restoreLineFeeds undoes what a browser does to each line break that it sends.
func restoreLineFeeds(form url.Values) {
	for _, values := range form {
		for i, value := range values {
			values[i] = strings.ReplaceAll(value, "\r\n", "\n")
		}
	}
}

// fail answers a visit whose handler returned an error.
func (v *visit) fail(err error) {
	switch {
	case connect.CodeOf(err) == connect.CodeUnauthenticated:
		v.askToSignIn()
	case v.refused != nil:
		// The form's page cannot be drawn. If that may pass, the form is carried on.
		if statusOf(err) == http.StatusServiceUnavailable {
			v.Draft = v.refused.encode()
		}
		if !errors.Is(v.refused.refusal, errNotSent) {
			err = v.refused.refusal
		}
		v.refused = nil
		v.showFailure(err)
	case v.r.Method == http.MethodPost && !v.partial():
		v.reopen(v.draft(), err)
	default:
		v.showFailure(err)
	}
}

func (v *visit) showFailure(err error) {
	_ = v.render(statusOf(err), view.Failure(statusOf(err), rpc.Message(err))) // the visitor has gone
}

func statusOf(err error) int {
	if err == nil {
		return http.StatusOK
	}
	return cmp.Or(map[connect.Code]int{
		connect.CodeInvalidArgument: http.StatusBadRequest, connect.CodeUnauthenticated: http.StatusUnauthorized,
		connect.CodePermissionDenied: http.StatusForbidden, connect.CodeNotFound: http.StatusNotFound,
		connect.CodeFailedPrecondition: http.StatusConflict, connect.CodeAlreadyExists: http.StatusConflict, connect.CodeAborted: http.StatusConflict,
		connect.CodeResourceExhausted: http.StatusTooManyRequests,
	}[connect.CodeOf(err)], http.StatusServiceUnavailable)
}

// notFound answers what is sent to an unknown address at once, since that is no form to bring back.
func notFound(v *visit) error {
	err := connect.NewError(connect.CodeNotFound, "there is no page at this address")
	if v.r.Method == http.MethodGet {
		return err
	}
	v.showFailure(err)
	return nil
}

// field returns a value of the form or the query, without the space around it.
func (v *visit) field(name string) string { return strings.TrimSpace(v.r.Form.Get(name)) }

// show answers with a page.
func (v *visit) show(page templ.Component) error {
	if v.refused != nil {
		return v.showAgain(v.refused.refusal, page)
	}
	return v.render(http.StatusOK, page)
}

// showOnce answers a form with the credential that it has made.
func (v *visit) showOnce(page templ.Component) error {
	v.tookEffect = true
	return v.show(page)
}

// showAgain answers with the page of a form that was refused.
func (v *visit) showAgain(refusal error, page templ.Component) error {
	v.Notice = view.Notice{Text: rpc.Message(refusal), Bad: true}
	return v.render(statusOf(refusal), page)
}

// refresh answers a live region's poll. It sends nothing if the region shows this version already.
func (v *visit) refresh(version string, region templ.Component) error {
	if v.field("seen") == version {
		v.w.WriteHeader(http.StatusNoContent)
		return nil
	}
	return v.show(region)
}

func (v *visit) render(status int, page templ.Component) error {
	if left := v.cookies.get(v.r, noticeCookie); left != "" && !v.partial() {
		v.Notice = cmp.Or(v.Notice, view.Notice{Text: left})
		v.cookies.set(v.w, noticeCookie, "", -time.Second)
	}
	if v.Caller != nil && !v.partial() {
		v.readPauses()
	}
	v.Reopened = v.refused != nil
	html, err := view.Render(v.ctx, v.Visitor, page)
	if err != nil {
		return err
	}
	if v.Reopened {
		html = view.Refill(html, v.refused.Action, v.refused.Values)
	}
	v.w.Header().Set("Content-Type", "text/html; charset=utf-8")
	v.w.WriteHeader(status)
	_, _ = io.WriteString(v.w, html) // the visitor has gone
	return nil
}

// partial reports whether htmx asks, for a part of a page.
func (v *visit) partial() bool { return v.r.Header.Get("HX-Request") != "" }

// finish sends the visitor on to a page after an action, with a notice of its success. After an error it reopens the form there.
func (v *visit) finish(err error, path, success string) error {
	if connect.CodeOf(err) == connect.CodeUnauthenticated {
		return err
	}
	if err != nil {
		d := v.draft()
		if !v.isPage(v.r.URL) {
			d.Page = path
		}
		v.reopen(d, err)
		return nil
	}
	v.tookEffect = true
	v.cookies.set(v.w, noticeCookie, printable.Short(success, 1000), time.Minute)
	return v.redirect(path)
}

func (v *visit) redirect(path string) error {
	http.Redirect(v.w, v.r, path, http.StatusSeeOther)
	return nil
}
