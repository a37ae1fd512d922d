package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"connectrpc.com/connect/v2"
	"google.golang.org/protobuf/proto"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	gatewayv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/gateway/v1"
	registryv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/registry/v1"
	"github.com/sallyport-mcp/sallyport/gen/go/sallyport/registry/v1/registryv1connect"
	"github.com/sallyport-mcp/sallyport/pkg/rpc"
	"github.com/sallyport-mcp/sallyport/services/cmd/sallyport/internal/configfile"
)

func (r remote) logins() registryv1connect.ServerLoginServiceClient {
	return registryv1connect.NewServerLoginServiceClient(r.api)
}

// madeLogin is the answer to either kind of login.
type madeLogin interface {
	proto.Message
	GetUnpinned() bool
}

func serverLoginCommand() *cobra.Command {
	var port uint16
	var key string
	const short = "Log in to a server through a browser, or give it your own key on standard input"
	cmd := command("login NAME", short, func(ctx context.Context, r remote) (err error) {
		var made madeLogin
		own, _ := r.logins().GetOwnLogin(ctx, &registryv1.GetOwnLoginRequest{Server: r.args[0]}) // any other server takes the tenant's login
		if keys := own.GetKeys(); len(keys) > 0 || key != "" {
			made, err = setOwnKey(ctx, r, key, keys)
		} else {
			made, err = logInByBrowser(ctx, r, port)
		}
		if err != nil || made == nil {
			return err
		}
		return pinAfterLogin(ctx, r, made)
	})
	cmd.Long = short + ".\nAt a server that is declared per_user the login is your own. At any other it is the tenant's, and is for admins."
	cmd.Flags().Uint16Var(&port, "port", 0, "the browser comes back to http://127.0.0.1:`PORT`/callback (default: any free one)")
	cmd.Flags().StringVar(&key, "key", "", "of a server that takes several keys, set the one named `KEY`")
	return cmd
}

func logInByBrowser(ctx context.Context, r remote, port uint16) (finished *registryv1.FinishLoginResponse, _ error) {
	var started *registryv1.StartLoginResponse
	err := viaBrowser(ctx, r.out, port, func(port int32) (_ string, err error) {
		started, err = r.logins().StartLogin(ctx, &registryv1.StartLoginRequest{Server: r.args[0], Port: port})
		return started.GetUrl(), err
	}, func(query string) (err error) {
		finished, err = r.logins().FinishLogin(ctx, &registryv1.FinishLoginRequest{Server: r.args[0], Attempt: started.Attempt, Query: query})
		return err
	})
	return finished, err
}

// setOwnKey returns nil while the server needs further keys.
func setOwnKey(ctx context.Context, r remote, key string, needed []string) (madeLogin, error) {
	if key == "" && len(needed) > 1 {
		return nil, fmt.Errorf("%s takes the keys %s; set each with --key", r.args[0], strings.Join(needed, ", "))
	}
	if key == "" {
		key = needed[0]
	}
	value, err := configfile.ReadSecret(os.Stdin)
	if err != nil {
		return nil, err
	}
	res, err := r.logins().SetOwnKeys(ctx, &registryv1.SetOwnKeysRequest{Server: r.args[0], Values: map[string][]byte{key: value}})
	if err != nil || len(res.Missing) == 0 {
		return res, err
	}
	r.out.result(res, "stored your %s; %s still needs %s", key, r.args[0], strings.Join(res.Missing, ", "))
	return nil, nil
}

func pinAfterLogin(ctx context.Context, r remote, made madeLogin) error {
	name := r.args[0]
	if !made.GetUnpinned() {
		r.out.result(made, "logged in to %s", name)
		return nil
	}
	pinned, err := r.review().PinServer(ctx, &gatewayv1.PinServerRequest{Name: name})
	switch {
	case connect.CodeOf(err) == connect.CodePermissionDenied:
		r.out.result(made, "logged in to %s, which has no tools until an admin has logged in too", name)
	case err != nil || pinned.Difference.Unread != "":
		return fmt.Errorf("logged in to %s, but its tools could not be read; try again with: sallyport server pin %s\n%s",
			name, name, rpc.Message(cmp.Or(err, errors.New(pinned.GetDifference().GetUnread()))))
	default:
		r.out.result(made, "logged in to %s, and pinned its %s", name, english.Plural(len(pinned.Difference.Changes), "tool", ""))
	}
	return nil
}

func serverLogoutCommand() *cobra.Command {
	req := &registryv1.LogoutRequest{}
	cmd := command("logout NAME", "End the login to a server: the tenant's, or a person's own", func(ctx context.Context, r remote) error {
		req.Server = r.args[0]
		res, err := r.logins().Logout(ctx, req)
		if err != nil {
			return err
		}
		if res.Warning != "" {
			r.out.note("warning: %s", res.Warning)
		}
		if !res.Ended {
			r.out.note("there was no such login")
		}
		r.out.result(res, "logged out of %s", req.Server)
		return nil
	})
	cmd.Flags().StringVar(&req.Person, "user", "", "as an admin, end the own login of the person `NAME`")
	return cmd
}

func serverLoginsCommand() *cobra.Command {
	req := &registryv1.ListLoginsRequest{}
	cmd := command("logins", "List people's own logins; a member sees theirs", func(ctx context.Context, r remote) error {
		res, err := r.logins().ListLogins(ctx, req)
		r.out.columns("No logins. Make one with: sallyport server login NAME", "SERVER", "PERSON", "KIND", "STATE", "MADE")
		for _, login := range res.GetLogins() {
			state := "active"
			if login.Lapsed {
				state = "lapsed"
			}
			r.out.row(login, login.Server, login.Person, login.Kind, state, when(login.MadeAt))
		}
		return r.out.done(err)
	})
	cmd.Flags().StringVar(&req.Person, "user", "", "only those of the person `NAME`")
	cmd.Flags().StringVar(&req.Server, "server", "", "only those to the server `NAME`")
	return cmd
}
