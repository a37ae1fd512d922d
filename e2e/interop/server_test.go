//go:build interop

package interop_test

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/sallyport-mcp/sallyport/e2e/fixtures/toolserver"
	"github.com/sallyport-mcp/sallyport/e2e/internal/harness"
)

// site is what a recipe's server works on.
type site struct {
	// project stands for /srv/project, and is emptied before each way.
	project string
	// secret is the value of each of the recipe's secrets.
	secret string
	// examples are pairs of an address in the recipe and the one that stands for it.
	examples []string
	// hostEnv is more variables for a server that runs outside the sandbox.
	hostEnv []string
}

// trial is what is done with the server of one recipe.
type trial struct {
	// prepare, if there is one, starts what the server connects to, and returns the steps' <address>.
	prepare func(t *testing.T, s *site) (address string)
	steps   []step
	// varies matches what differs between any two runs, such as a time.
	varies string
}

// step is a request. Its params may hold <project> and <address>. The answer must hold want, so that three failures do not pass as equal.
type step struct{ method, params, want string }

func call(tool, arguments, want string) step {
	return step{"tools/call", fmt.Sprintf(`"name":%q,"arguments":%s`, tool, arguments), want}
}

// requester sends a request whose params have the given members.
type requester func(method, members string) harness.Reply

// way starts a recipe's server, and connects a client to it.
type way func(t *testing.T, tenant *harness.Tenant, r recipe, s site) requester

func TestEachRecipeGivesTheSameAnswersDirectlyThroughTheBrokerAndInTheSandbox(t *testing.T) {
	t.Parallel()
	recipes := readRecipes(t)
	require.ElementsMatch(t, slices.Collect(maps.Keys(trials)), slices.Collect(maps.Keys(recipes)), "each recipe needs a trial")
	deployment := harness.Start(t, harness.Options{Env: harness.RegistrySettings()})
	for heading, trial := range trials {
		t.Run(heading, func(t *testing.T) {
			t.Parallel()
			tenant := deployment.Tenant(t)
			s := site{project: filepath.Join(tenant.Dir, "project"), secret: rand.Text()}
			address := ""
			if trial.prepare != nil {
				address = trial.prepare(t, &s)
			}
			r := parseRecipe(t, recipes[heading], s)
			placeholders := strings.NewReplacer("<project>", s.project, "<address>", address)
			answers := func(connect way) []string {
				require.NoError(t, os.RemoveAll(s.project))
				harness.WriteFile(t, filepath.Join(s.project, "größe.txt"), "café\n")
				return trial.run(t, connect(t, tenant, r, s), r.Servers[0], placeholders)
			}

			direct := answers(directly)
			assert.Equal(t, direct, answers(inSandbox), "in the sandbox")
			assert.Equal(t, direct, answers(throughBroker), "through the broker")
		})
	}
}

// run returns the server's lists and its answer to each step, in a form that can be compared.
func (tr trial) run(t *testing.T, request requester, server definition, placeholders *strings.Replacer) (answers []string) {
	t.Helper()
	varies := regexp.MustCompile(cmp.Or(tr.varies, "^$"))
	for _, kind := range append([]string{"tools"}, server.Expose...) {
		answers = append(answers, list(t, request, kind)...)
	}
	for _, step := range tr.steps {
		reply := request(step.method, placeholders.Replace(step.params))
		answer := canonical(t, cmp.Or(reply.Result.Raw, reply.Error.Raw))
		assert.Contains(t, answer, step.want, "%s %s", step.method, step.params)
		answers = append(answers, varies.ReplaceAllString(answer, "…"))
	}
	return answers
}

// list returns the items on every page, sorted, without Sallyport's built-in tools.
func list(t *testing.T, request requester, kind string) (items []string) {
	t.Helper()
	for members, more := "", true; more; {
		reply := request(kind+"/list", members)
		for _, item := range reply.Result.Get(kind).Array() {
			if !strings.HasPrefix(item.Get("name").Str, "sallyport__") {
				items = append(items, canonical(t, item.Raw))
			}
		}
		require.NotEmpty(t, items, reply.Body)
		cursor := reply.Result.Get("nextCursor")
		members, more = `"cursor":`+cursor.Raw, cursor.Type == gjson.String
	}
	slices.Sort(items)
	return items
}

// canonical sorts the keys of JSON, and keeps its numbers as they are written.
func canonical(t *testing.T, raw string) string {
	t.Helper()
	decoder := json.NewDecoder(strings.NewReader(raw))
	decoder.UseNumber()
	var value any
	require.NoError(t, decoder.Decode(&value), raw)
	return toolserver.JSON(value)
}

// hostEnvironment gives a server an empty home, also for its temporary files, and leaves npx its settings and its cache.
func hostEnvironment(t *testing.T, home string, s site) []string {
	t.Helper()
	env := slices.DeleteFunc(harness.RegistrySettings(), func(entry string) bool { return strings.HasPrefix(entry, "HOME=") })
	own, err := os.UserHomeDir()
	require.NoError(t, err)
	harness.WriteFile(t, filepath.Join(home, ".gitconfig"), "[user]\nname = Sallyport sandbox\nemail = sandbox@sallyport.invalid\n")
	return slices.Concat([]string{
		"HOME=" + home, "TMPDIR=" + home,
		"npm_config_userconfig=" + filepath.Join(own, ".npmrc"), "npm_config_cache=" + filepath.Join(own, ".npm"),
		"npm_config_prefer_offline=true", "npm_config_update_notifier=false", "npm_config_audit=false",
	}, env, s.hostEnv)
}

func directly(t *testing.T, _ *harness.Tenant, r recipe, s site) requester {
	t.Helper()
	home := harness.Dir(t)
	command, env := r.outsideSandbox(s.secret, home)
	env = slices.Concat([]string{"PATH=" + os.Getenv("PATH")}, hostEnvironment(t, home, s), env)
	// Installing can take longer than a client waits for an answer.
	install := exec.CommandContext(t.Context(), "npx", "-y", "--package", command[2], "--", "node", "--version")
	install.Env, install.Dir = env, home
	out, err := install.CombinedOutput()
	require.NoError(t, err, "%s", out)

	server := exec.Command(command[0], command[1:]...)
	server.Env, server.Dir = env, home
	// Sallyport tells every server that a person can be asked, and a server's tools can depend on that.
	client := harness.Direct(t, server, `{"elicitation":{"form":{},"url":{}}}`)
	return func(method, members string) harness.Reply { return client.Do(method, members) }
}

func access(server string) string {
	return fmt.Sprintf("agents: [{name: %s, owner: admin, servers: [%[1]s]}]\nrules: [{name: all, effect: allow}]\n", server)
}

func inSandbox(t *testing.T, tenant *harness.Tenant, r recipe, s site) requester {
	t.Helper()
	name := r.Servers[0].Name
	apply := tenant.Command(tenant.Admin, "apply", "-f", tenant.File(r.text+access(name)))
	apply.Env = append(apply.Env, r.secretVariables(s.secret)...)
	apply.Slow = true
	apply.Run(t).OK(t)
	client := tenant.Connect(tenant.Token("agent", name), "/mcp/"+name, toolserver.Stateful)
	return func(method, members string) harness.Reply { return client.Do(client.Request(method, members)) }
}

func throughBroker(t *testing.T, tenant *harness.Tenant, r recipe, s site) requester {
	t.Helper()
	name, home := "local", harness.Dir(t)
	exposed := strings.Join(r.Servers[0].Expose, ", ")
	tenant.Apply(fmt.Sprintf("servers: [{name: %s, broker: true, expose: [%s]}]\n", name, exposed) + access(name))
	command, env := r.outsideSandbox(s.secret, home)
	flags := []string{"--dir", home}
	for _, variable := range append(hostEnvironment(t, home, s), env...) {
		flags = append(flags, "--env", variable)
	}
	machine := tenant.Machine()
	machine.Connect(name, name, slices.Concat(flags, []string{"--"}, command)...)
	machine.Start()
	client := machine.Wrap(name, toolserver.Stateful)
	return func(method, members string) harness.Reply { return client.Do(method, members) }
}
