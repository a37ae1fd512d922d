// Package serverdef reads a server's definition in the one way that the registry, the gateway and the proxy share.
package serverdef

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	registryv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/registry/v1"
	"github.com/sallyport-mcp/sallyport/pkg/rawjson"
	"github.com/sallyport-mcp/sallyport/pkg/secretref"
)

// Digest identifies what a definition runs. Tags and spare are left out: they change nothing of that, and void no grant.
// Fields that are not set do not count, so a release that adds one keeps every digest.
func Digest(server *registryv1.Server) string {
	bare := proto.CloneOf(server)
	bare.Tags, bare.Spare = nil, false
	encoded, _ := protojson.MarshalOptions{UseProtoNames: true}.Marshal(bare) // a message that was unmarshalled marshals
	digest, _ := rawjson.Digest(encoded)
	return digest
}

// AccessToken names a server's OAuth access token among its secrets. No NAME/KEY is spelt so.
const AccessToken = "oauth"

// NeedsLogin reports whether a server's access tokens come from a person's login.
func NeedsLogin(server *registryv1.Server) bool {
	return server.GetOauth() != nil && server.Oauth.Grant != "client_credentials"
}

// OwnPrefix starts the references that, at a server which is declared per_user, stand for each person's own value.
const OwnPrefix = "own/"

// IsOwn reports whether a server's reference stands for each person's own value.
func IsOwn(server *registryv1.Server, reference string) bool {
	return server.GetPerUser() && strings.HasPrefix(reference, OwnPrefix)
}

// OwnKeys names the values that a server needs of each person.
func OwnKeys(server *registryv1.Server) (keys []string) {
	for _, reference := range References(server) {
		if IsOwn(server, reference) {
			keys = append(keys, strings.TrimPrefix(reference, OwnPrefix))
		}
	}
	return keys
}

// References names the secrets that it takes to reach a server: each NAME/KEY that it is sent, and any AccessToken.
// An OAuth client's secret is not among them.
func References(server *registryv1.Server) []string {
	names := secretref.Find(server.GetUrl())
	for _, word := range server.GetCommand() {
		names = append(names, secretref.Find(word)...)
	}
	for _, values := range []map[string]string{server.GetHeaders(), server.GetEnv()} {
		for _, value := range values {
			names = append(names, secretref.Find(value)...)
		}
	}
	if server.GetOauth() != nil {
		names = append(names, AccessToken)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Timeout returns how long one call may take.
func Timeout(server *registryv1.Server) time.Duration {
	return cmp.Or(server.GetTimeout().AsDuration(), 2*time.Minute)
}

// Kept reports whether a server lives on between the calls of a task.
func Kept(server *registryv1.Server) bool { return server.GetLifetime() == "task" }

// DriftCheck returns how old the last look at a kept connection's tools may be.
func DriftCheck(server *registryv1.Server) time.Duration {
	if server.GetDriftCheck() == nil {
		return 30 * time.Second
	}
	return server.DriftCheck.AsDuration()
}

// IdleTimeout returns how long a kept connection outlasts its last call.
func IdleTimeout(server *registryv1.Server) time.Duration {
	return cmp.Or(server.GetIdleTimeout().AsDuration(), 10*time.Minute)
}

// QuestionTimeout returns how long a question waits for its answer.
func QuestionTimeout(server *registryv1.Server) time.Duration {
	return cmp.Or(server.GetQuestionTimeout().AsDuration(), 10*time.Minute)
}

// Drift says that a server has drifted, and what ends that.
func Drift(server *registryv1.Server) string {
	return "the tools of " + server.GetName() + " have changed since they were pinned; an admin must accept the request that waits " +
		"in their inbox (sallyport approval list), or review the change with: sallyport server diff " + server.GetName()
}

// ToolsDigest identifies a set of raw tool definitions, whatever their order and the order of their keys.
func ToolsDigest(tools [][]byte) (string, error) {
	digests := make([]string, len(tools))
	for i, tool := range tools {
		var err error
		if digests[i], err = rawjson.Digest(tool); err != nil {
			return "", err
		}
	}
	slices.Sort(digests)
	return rawjson.Digest(rawjson.Marshal(digests))
}

// ForRecord returns a definition for the audit log, without the values in which people paste credentials.
func ForRecord(server *registryv1.Server) *registryv1.Server {
	shown := proto.CloneOf(server)
	for _, values := range []map[string]string{shown.Env, shown.Headers} {
		for name, value := range values {
			values[name] = cmp.Or(strings.Join(secretref.Find(value), " "), "…")
		}
	}
	shown.Url, _, _ = strings.Cut(shown.Url, "?")
	return shown
}
