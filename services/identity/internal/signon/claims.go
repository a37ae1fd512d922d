// Package signon is a relying party of tenants' OpenID providers, and says what their claims amount to.
//
// It defends against an answer that belongs to another browser, tenant or provider, against a token that was issued
// for somebody else, and against claims that name what only a configuration may give.
package signon

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	identityv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/identity/v1"
	"github.com/sallyport-mcp/sallyport/pkg/printable"
	"github.com/sallyport-mcp/sallyport/pkg/terms"
)

const (
	maxGroups = 1000
	maxClaim  = 255
)

var (
	userName  = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.@+'-]{0,127}$`)
	groupName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.-]{0,62}$`)
)

// Complete fills in the defaults of settings, which may be nil.
func Complete(settings *identityv1.SignOn) *identityv1.SignOn {
	if settings == nil {
		return nil
	}
	full := proto.CloneOf(settings)
	full.UserClaim, full.SubjectClaim, full.GroupsClaim = cmp.Or(full.UserClaim, "email"), cmp.Or(full.SubjectClaim, "sub"), cmp.Or(full.GroupsClaim, "groups")
	if len(full.Scopes) == 0 {
		full.Scopes = []string{"email", "profile"}
	}
	if !slices.Contains(full.Scopes, "openid") {
		full.Scopes = slices.Insert(full.Scopes, 0, "openid")
	}
	return full
}

// ClientsAtProvider reports whether MCP clients sign in at the provider. earlier says that they did before there was a choice.
func ClientsAtProvider(settings *identityv1.SignOn, earlier bool) bool {
	if settings.GetMcpSignIn() != "" || settings == nil {
		return settings.GetMcpSignIn() == "provider"
	}
	return earlier || settings.McpAudience != "" || settings.McpSubjectClaim != "" || len(settings.McpScopes) > 0
}

// Person is what a provider says of somebody.
type Person struct {
	Subject string
	// Name is in lower case. If there is none that can be used, Unnamed says why.
	Name    string
	Unnamed error
	// Groups is nil if the claim is missing.
	Groups              []string
	IssuedAt, ExpiresAt time.Time
}

// Read takes a person from the claims of a token that has been verified.
func Read(settings *identityv1.SignOn, claims map[string]any) (Person, error) {
	var person Person
	if person.Subject = text(claims[settings.SubjectClaim]); person.Subject == "" {
		return person, fmt.Errorf("the token has no claim %q", settings.SubjectClaim)
	}
	// Some providers send the flag as a string, and some send none.
	unverified := settings.UserClaim == "email" && (claims["email_verified"] == false || claims["email_verified"] == "false")
	switch name := text(claims[settings.UserClaim]); {
	case !userName.MatchString(name):
		person.Unnamed = fmt.Errorf("the claim %q is missing, or is no valid name of a user", settings.UserClaim)
	case unverified:
		person.Unnamed = fmt.Errorf("the provider has not verified the address %s", name)
	default:
		person.Name = strings.ToLower(name)
	}
	// Past 200 groups, Entra names a place to ask in place of the claim. That must not read as being in none.
	if elsewhere, _ := claims["_claim_names"].(map[string]any); elsewhere[settings.GroupsClaim] != nil {
		return person, fmt.Errorf("the provider left the claim %q out, because the person is in too many groups; "+
			"an admin can have it send only the groups assigned to the application, or use its roles with groups_claim", settings.GroupsClaim)
	}
	var groups []any
	switch claim := claims[settings.GroupsClaim].(type) {
	case nil:
		return person, nil
	case []any:
		groups = claim
	default:
		groups = []any{claim}
	}
	if len(groups) > maxGroups {
		return person, fmt.Errorf("the claim %q is over the limit of %d groups; have the provider send only those that matter", settings.GroupsClaim, maxGroups)
	}
	person.Groups = []string{}
	for _, group := range groups {
		if name := text(group); name != "" {
			person.Groups = append(person.Groups, name)
		}
	}
	slices.Sort(person.Groups)
	return person, nil
}

// text returns a claim if it is a string that can be stored and shown as it is.
func text(claim any) string {
	if value, _ := claim.(string); len(value) <= maxClaim && printable.Line(value) == value {
		return value
	}
	return ""
}

// Standing adds what is claimed of a user to what the configuration gives them. It reports whether they are let in at all.
func Standing(settings *identityv1.SignOn, user *identityv1.User, listed bool, claimed []string) (admitted bool) {
	if settings == nil {
		return listed
	}
	var groups []string
	for _, group := range claimed {
		if group = cmp.Or(settings.RenameGroups[group], group); groupName.MatchString(group) {
			groups = append(groups, group)
		}
	}
	holdsOne := func(wanted []string) bool {
		return slices.ContainsFunc(wanted, func(group string) bool { return slices.Contains(groups, group) })
	}
	user.Groups = slices.Compact(slices.Sorted(slices.Values(slices.Concat(user.Groups, groups))))
	switch {
	case holdsOne(settings.AdminGroups):
		user.Role = terms.Admin
	case holdsOne(settings.AuditorGroups) && user.Role != terms.Admin:
		user.Role = terms.Auditor
	default:
		return listed || len(settings.MemberGroups) == 0 || holdsOne(settings.MemberGroups)
	}
	return true
}

// Ignored ends a sentence with the claimed groups that count for nothing because of their names, if there are any.
func Ignored(settings *identityv1.SignOn, claimed []string) string {
	ignored := slices.DeleteFunc(slices.Clone(claimed), func(group string) bool {
		return groupName.MatchString(cmp.Or(settings.GetRenameGroups()[group], group))
	})
	if len(ignored) == 0 {
		return ""
	}
	return ", who can give these groups valid names under rename_groups: " + printable.List(ignored, 5)
}
