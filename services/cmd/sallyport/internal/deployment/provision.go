package deployment

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sallyport-mcp/sallyport/pkg/postgres"
	"github.com/sallyport-mcp/sallyport/pkg/rpc"
)

// The files of a service's credentials.
const (
	identityFile = "identity.pem"
	keyFile      = "service.key"
	loginFile    = "postgres.login"
)

// ProvisionOptions is provision's command line.
type ProvisionOptions struct {
	Dir string
	// Postgres is the URL of a role that can create roles and owns the database. Without it, the database is left alone.
	Postgres      string
	RolePrefix    string
	NewAdminToken bool
}

// Provision writes a directory of credentials for each service under Dir/services, and prepares the database for them.
// Run again, it keeps every key and password and renews the certificates.
func Provision(ctx context.Context, options ProvisionOptions) error {
	data, err := claimData(options.Dir)
	if err != nil {
		return err
	}
	defer data.lock.Unlock() //nolint:errcheck // the lock ends with the process too
	if err := data.issueCredentials(); err != nil || options.Postgres == "" {
		return err
	}
	return data.prepareDatabase(ctx, options)
}

func (d *dataDir) credentials(service string) string { return d.file("services", service) }

func (d *dataDir) issueCredentials() error {
	authority, err := d.authority()
	if err != nil {
		return err
	}
	for _, s := range append([]service{{name: rpc.GatewayName, keyed: true}, {name: "proxy"}}, services...) {
		identity, err := authority.IssueService(s.name)
		if err == nil {
			err = write(filepath.Join(d.credentials(s.name), identityFile), identity)
		}
		if err == nil && s.keyed {
			err = d.copyKey(s.name, filepath.Join(d.credentials(s.name), keyFile))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (d *dataDir) copyKey(service, to string) error {
	if _, err := d.key(service); err != nil {
		return err
	}
	key, err := os.ReadFile(d.keyFile(service))
	if err != nil {
		return err
	}
	return write(to, key)
}

// prepareDatabase gives each service a role that owns its schema and can do one thing outside it: call audit.append.
func (d *dataDir) prepareDatabase(ctx context.Context, options ProvisionOptions) error {
	admin, err := openPostgres(ctx, options.Postgres, nil)
	if err != nil {
		return err
	}
	defer admin.Close()
	var roles []string
	for _, s := range services {
		login, err := d.login(s.name, options.RolePrefix+s.name)
		if err == nil {
			err = createRole(ctx, admin, login)
		}
		if err == nil {
			err = d.handOver(ctx, admin, s.name, login.Username())
		}
		if err != nil {
			return fmt.Errorf("making the database role of %s: %w", s.name, err)
		}
		roles = append(roles, pgx.Identifier{login.Username()}.Sanitize())
	}
	for _, s := range services {
		if err := d.prepareSchema(ctx, options, s, roles); err != nil {
			return err
		}
	}
	return nil
}

// createRole also makes the admin a member, so that one who is no superuser can back up and restore what the role owns.
func createRole(ctx context.Context, admin *pgxpool.Pool, login *url.Userinfo) error {
	password, _ := login.Password()
	var statements string
	err := admin.QueryRow(ctx, `
		SELECT format('%2$s ROLE %1$I LOGIN PASSWORD %3$L; ALTER ROLE %1$I SET search_path = pg_catalog;
		               GRANT CONNECT, CREATE ON DATABASE %4$I TO %1$I; GRANT %1$I TO CURRENT_USER',
		              $1::text, CASE WHEN EXISTS (SELECT FROM pg_roles WHERE rolname = $1) THEN 'ALTER' ELSE 'CREATE' END, $2::text, current_database())`,
		login.Username(), password).Scan(&statements)
	if err != nil {
		return err
	}
	_, err = admin.Exec(ctx, statements)
	return err
}

// handingOver gives the owner of the schema $1, and the statements that give the role $2 all of it that the role does not own yet.
// A table's indexes and sequences go with it.
const handingOver = `
	SELECT pg_get_userbyid(n.nspowner)::text, pg_get_userbyid(n.nspowner) = current_user, (
		SELECT coalesce(string_agg(format('ALTER %s OWNER TO %I', item, $2::text), '; ' ORDER BY step), '') FROM (
			SELECT 1 AS step, format('SCHEMA %I', n.nspname) AS item, n.nspowner AS owner
			UNION ALL SELECT 2, 'TABLE ' || c.oid::regclass, c.relowner FROM pg_class c
				WHERE c.relnamespace = n.oid AND c.relkind IN ('r', 'p', 'v', 'S')
				  AND NOT EXISTS (SELECT FROM pg_depend d WHERE c.relkind = 'S' AND d.objid = c.oid AND d.deptype IN ('a', 'i'))
			UNION ALL SELECT 3, 'ROUTINE ' || p.oid::regprocedure, p.proowner FROM pg_proc p WHERE p.pronamespace = n.oid
		) items WHERE pg_get_userbyid(owner) <> $2::text)
	FROM pg_namespace n WHERE n.nspname = $1`

// handOver gives a service's role the schema that plain up has made as the admin.
func (d *dataDir) handOver(ctx context.Context, admin *pgxpool.Pool, schema, role string) error {
	var owner, statements string
	var adminOwns bool
	err := admin.QueryRow(ctx, handingOver, schema, role).Scan(&owner, &adminOwns, &statements)
	_, tokenErr := os.Stat(d.file("admin.token"))
	switch {
	case postgres.Missing(err) || err == nil && statements == "":
		return nil
	case err != nil:
		return err
	case owner != role && !adminOwns:
		return fmt.Errorf("its schema belongs to the role %s; connect as that role, or use an empty database", owner)
	case tokenErr != nil:
		return errors.New("the database holds a deployment, and --data has no admin.token; name that deployment's directory, or use an empty database")
	}
	_, err = admin.Exec(ctx, statements)
	return err
}

func (d *dataDir) prepareSchema(ctx context.Context, options ProvisionOptions, s service, roles []string) error {
	login, err := readLogin(d.credentials(s.name))
	if err != nil {
		return err
	}
	pool, err := openPostgres(ctx, options.Postgres, login)
	if err != nil {
		return err
	}
	defer pool.Close()
	if err := postgres.Migrate(ctx, pool, s.name, s.migrations); err != nil {
		return err
	}
	switch everyone := strings.Join(roles, ", "); s.name {
	case "audit":
		_, err = pool.Exec(ctx, "GRANT USAGE ON SCHEMA audit TO "+everyone+"; GRANT EXECUTE ON FUNCTION audit.append(jsonb[]) TO "+everyone)
	case "identity":
		err = d.admitAdmin(ctx, pool, options.NewAdminToken)
	}
	return err
}

// login returns a service's database role and password, and makes them if there are none.
func (d *dataDir) login(service, role string) (*url.Userinfo, error) {
	login, err := readLogin(d.credentials(service))
	if !errors.Is(err, fs.ErrNotExist) {
		return login, err
	}
	password := rand.Text()
	return url.UserPassword(role, password), write(filepath.Join(d.credentials(service), loginFile), []byte(role+":"+password+"\n"))
}

func readLogin(credentials string) (*url.Userinfo, error) {
	text, err := os.ReadFile(filepath.Join(credentials, loginFile))
	role, password, _ := strings.Cut(strings.TrimSpace(string(text)), ":")
	if err != nil {
		return nil, err
	}
	return url.UserPassword(role, password), nil
}
