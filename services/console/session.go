package console

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"net/url"
	"regexp"
	"time"

	"connectrpc.com/connect/v2"

	identityv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/identity/v1"
	"github.com/sallyport-mcp/sallyport/services/console/internal/view"
)

// signedIn admits a visitor whose session stands. It asks every time, so a revocation holds at once.
func signedIn(next handler) handler {
	return func(v *visit) error {
		if err := v.identify(); err != nil {
			return err
		}
		if v.r.Method == http.MethodPost && !hmac.Equal([]byte(v.r.PostForm.Get(view.FormKeyField)), []byte(v.FormKey)) {
			return errOtherSession
		}
		return next(v)
	}
}

var errOtherSession = connect.NewError(connect.CodePermissionDenied,
	"this form is not from your present session, so nothing was done; if it is yours, look it over and send it again")

func (v *visit) identify() error {
	token := v.cookies.get(v.r, sessionCookie)
	v.ctx = context.WithValue(v.ctx, tokenKey{}, token)
	res, err := v.tokens.WhoAmI(v.ctx, &identityv1.WhoAmIRequest{})
	if err != nil {
		return err
	}
	v.Caller, v.FormKey = res.Caller, formKey(token)
	return nil
}

// checkSession gives an open page the session's form key, if the person for whom it was drawn is signed in.
func checkSession(v *visit) error {
	err := v.identify()
	if err != nil && connect.CodeOf(err) != connect.CodeUnauthenticated {
		return err
	}
	if err == nil && v.Caller.Tenant == v.field("tenant") && v.Caller.Name == v.field("user") {
		v.w.Header().Set("Sallyport-Form-Key", v.FormKey)
	}
	v.w.WriteHeader(http.StatusNoContent)
	return nil
}

// formKey is what only a page of this session can know. It does not give the token away.
func formKey(token string) string {
	mac := hmac.New(sha256.New, []byte(token))
	mac.Write([]byte("console form"))
	return hex.EncodeToString(mac.Sum(nil))
}

// askToSignIn answers a visitor who has no session. An open page is left as it is, and a form is carried along.
func (v *visit) askToSignIn() {
	switch {
	case v.partial():
		v.w.WriteHeader(http.StatusUnauthorized)
	case v.refused != nil:
		v.carryThroughSignIn(v.refused.draft)
	case v.r.Method == http.MethodPost && v.r.URL.Path != "/sign-out":
		v.carryThroughSignIn(v.draft())
	case v.r.Method == http.MethodGet && v.r.URL.Path != "/":
		_ = v.redirect("/sign-in?" + v.signInQuery().Encode())
	default:
		_ = v.redirect("/sign-in")
	}
}

var resourceTenant = regexp.MustCompile(`^https?://[^/]+/t/([\w.-]+)/`)

// signInQuery leads back to the page, whose query is written anew so that it passes for a localPath.
// It names the tenant that a link is for, or that an MCP client asks for.
func (v *visit) signInQuery() url.Values {
	page := url.URL{Path: v.r.URL.Path, RawQuery: v.r.URL.Query().Encode()}
	query := url.Values{"next": {page.RequestURI()}}
	if named := resourceTenant.FindStringSubmatch(v.field("resource")); named != nil {
		query.Set("tenant", named[1])
	} else if v.field("tenant") != "" {
		query.Set("tenant", v.field("tenant"))
	}
	return query
}

var errSessionEnded = connect.NewError(connect.CodeUnauthenticated,
	"your session has ended, so nothing was done; sign in, and the form comes back with what you typed")

func (v *visit) carryThroughSignIn(d draft) {
	v.Draft, v.refused = d.encode(), nil
	_ = v.showAgain(errSessionEnded, view.SignIn(view.Provider{}, "", "", "")) // the visitor has gone
}

func signInPage(v *visit) error {
	provider := v.provider(cmp.Or(v.field("tenant"), v.lastTenant()))
	provider.Sought = v.field("tenant") != ""
	return v.show(view.SignIn(provider, v.field("next"), "", v.field("tenant")))
}

func signInByPassword(v *visit) error {
	given := &identityv1.Password{Tenant: v.field("tenant"), User: v.field("user"), Password: v.r.PostForm.Get("password")}
	res, err := v.sessions.SignIn(v.ctx, &identityv1.SignInRequest{Proof: &identityv1.SignInRequest_Password{Password: given}})
	if err != nil {
		v.Draft = v.field(view.DraftField)
		provider := v.provider(cmp.Or(given.Tenant, v.lastTenant()))
		return v.showAgain(err, view.SignIn(provider, v.field("next"), given.User, given.Tenant))
	}
	return v.enter(res)
}

// linkPage spends nothing, because mail scanners and chat previews follow links too. A link that leads on to a page
// is from a client's dialog, which opens it in the browser itself. No other site can have it spent.
func linkPage(v *visit) error {
	next := v.field("next")
	switch {
	case next != "" && v.identify() == nil:
		return v.redirect(localPath(next))
	case next != "" && v.r.Header.Get("Sec-Fetch-Site") == "none":
		return signInByLink(v)
	}
	return v.show(view.SignInLink(v.field("code"), next))
}

func signInByLink(v *visit) error {
	res, err := v.sessions.SignIn(v.ctx, &identityv1.SignInRequest{Proof: &identityv1.SignInRequest_Code{Code: v.field("code")}})
	if err != nil {
		return v.showAgain(err, view.SignIn(v.provider(v.lastTenant()), v.field("next"), "", ""))
	}
	return v.enter(res)
}

// enter keeps a new session in the browser, and goes where the visitor was heading.
func (v *visit) enter(session *identityv1.SignInResponse) error {
	v.cookies.set(v.w, sessionCookie, session.Token, session.ExpiresIn.AsDuration())
	v.tookEffect = true
	if v.field(view.DraftField) != "" {
		// This status has the browser send the draft on, now with its session.
		http.Redirect(v.w, v.r, "/resume", http.StatusTemporaryRedirect)
		return nil
	}
	return v.redirect(localPath(v.field("next")))
}

var pagePath = regexp.MustCompile(`^(/[\w@+-]([\w.@+'-]|%27)*)+(\?[\w.%+=&~-]*)?$`)

// localPath returns next if it can only be a page of this site, and else the inbox.
func localPath(next string) string {
	if pagePath.MatchString(next) {
		return next
	}
	return "/"
}

func signOut(v *visit) error {
	if _, err := v.sessions.SignOut(v.ctx, &identityv1.SignOutRequest{}); err != nil {
		return err
	}
	v.cookies.set(v.w, sessionCookie, "", -time.Second)
	return v.finish(nil, "/sign-in", "You are signed out.")
}

func accountPage(v *visit) error { return v.show(view.Account()) }

func setPassword(v *visit) error {
	req := &identityv1.SetPasswordRequest{Password: v.r.PostForm.Get("password"), Current: v.r.PostForm.Get("current")}
	if req.Password != v.r.PostForm.Get("again") {
		return invalid("the two new passwords differ; type them again")
	}
	_, err := v.sessions.SetPassword(v.ctx, req)
	return v.finish(err, "/account", "Your password is set, and your other sessions have ended.")
}

func invalid(format string, args ...any) error {
	return connect.Errorf(connect.CodeInvalidArgument, format, args...)
}
