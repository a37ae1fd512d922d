package console

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"connectrpc.com/connect/v2"

	gatewayv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/gateway/v1"
	registryv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/registry/v1"
	"github.com/sallyport-mcp/sallyport/pkg/printable"
	"github.com/sallyport-mcp/sallyport/pkg/rpc"
	"github.com/sallyport-mcp/sallyport/services/console/internal/view"
	"github.com/sallyport-mcp/sallyport/services/internal/pasted"
)

// loginCookie holds a login's attempt, which is sealed for the session that began it.
const loginCookie = "login"

func loginsPage(v *visit) error {
	logins, err := v.logins.ListLogins(v.ctx, &registryv1.ListLoginsRequest{})
	if err != nil {
		return err
	}
	listed, err := v.servers.ListServers(v.ctx, &registryv1.ListServersRequest{})
	if err != nil {
		return err
	}
	shared := func(server *registryv1.ServerSummary) bool { return !server.PerUser }
	return v.show(view.Logins(logins.Logins, names(slices.DeleteFunc(listed.Servers, shared))))
}

// checkAddressee refuses a link that an agent was given for somebody else.
func (v *visit) checkAddressee() error {
	tenant, person := cmp.Or(v.field("tenant"), v.Caller.Tenant), cmp.Or(v.field("for"), v.Caller.Name)
	if tenant == v.Caller.Tenant && person == v.Caller.Name {
		return nil
	}
	return connect.Errorf(connect.CodePermissionDenied, "this link is for %s, of the tenant %s, and you are signed in as %s",
		printable.Short(person, 128), printable.Short(tenant, 64), v.Caller.Name)
}

func loginPage(v *visit) error {
	if err := v.checkAddressee(); err != nil {
		return err
	}
	needs, err := v.logins.GetOwnLogin(v.ctx, &registryv1.GetOwnLoginRequest{Server: v.r.PathValue("name")})
	if err != nil {
		return err
	}
	v.leadsElsewhere()
	return v.show(view.Login(v.r.PathValue("name"), needs))
}

// logIn stores the keys that the form has, or else sends the visitor to the server's issuer.
func logIn(v *visit) error {
	if err := v.checkAddressee(); err != nil {
		return err
	}
	server, keys, values := v.r.PathValue("name"), v.r.PostForm["key"], v.r.PostForm["value"]
	if len(keys) == 0 || len(keys) != len(values) {
		return v.startLogin(server)
	}
	req := &registryv1.SetOwnKeysRequest{Server: server, Values: map[string][]byte{}}
	for i, key := range keys {
		req.Values[key] = pasted.Secret([]byte(values[i]))
	}
	res, err := v.logins.SetOwnKeys(v.ctx, req)
	if err != nil {
		return err
	}
	return v.loggedIn(server, res.Unpinned)
}

// startLogin gives each server a redirect URI of its own, so that no issuer can be sent the code of another's.
func (v *visit) startLogin(server string) error {
	back := fmt.Sprintf("%s/logins/%s/%s/callback", v.publicURL, v.Caller.Tenant, server)
	res, err := v.logins.StartLogin(v.ctx, &registryv1.StartLoginRequest{Server: server, RedirectUri: back})
	if err != nil {
		return err
	}
	v.cookies.setBytes(v.w, loginCookie, res.Attempt, 15*time.Minute)
	return v.redirect(res.Url)
}

func finishLogin(v *visit) error {
	server, attempt := v.r.PathValue("name"), v.cookies.getBytes(v.r, loginCookie)
	if len(attempt) == 0 || v.r.PathValue("tenant") != v.Caller.Tenant {
		return connect.NewError(connect.CodePermissionDenied, "this browser began no such login in the last 15 minutes; start again under Logins")
	}
	res, err := v.logins.FinishLogin(v.ctx, &registryv1.FinishLoginRequest{Server: server, Attempt: attempt, Query: v.r.URL.RawQuery})
	if err != nil {
		return err
	}
	v.cookies.set(v.w, loginCookie, "", -time.Second)
	return v.loggedIn(server, res.Unpinned)
}

// loggedIn pins a server's tools at an admin's first login, as `sallyport server login` does.
func (v *visit) loggedIn(server string, unpinned bool) error {
	notice := "You are logged in to " + server + ", and your agents' calls there now run as you."
	switch {
	case unpinned && v.Admin():
		res, err := v.review.PinServer(v.ctx, &gatewayv1.PinServerRequest{Name: server})
		if err != nil {
			notice += " Its tools could not be pinned: " + rpc.Message(err)
		} else if unread := res.Difference.GetUnread(); unread != "" {
			notice += " Its tools could not be read: " + unread
		}
	case unpinned:
		notice = "You are logged in to " + server + ". It has no tools until an admin has logged in too."
	}
	return v.finish(nil, "/logins", notice)
}

func logOut(v *visit) error {
	res, err := v.logins.Logout(v.ctx, &registryv1.LogoutRequest{Server: v.r.PathValue("name"), Person: v.field("person")})
	notice := "The login has ended."
	if warning := res.GetWarning(); warning != "" {
		notice = "Note that " + warning + "."
	}
	return v.finish(err, "/logins", notice)
}
