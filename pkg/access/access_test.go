package access_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"connectrpc.com/connect/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/reflect/protoregistry"

	commonv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/common/v1"
	"github.com/sallyport-mcp/sallyport/gen/go/sallyport/gateway/v1/gatewayv1connect"
	"github.com/sallyport-mcp/sallyport/gen/go/sallyport/identity/v1/identityv1connect"
	"github.com/sallyport-mcp/sallyport/gen/go/sallyport/registry/v1/registryv1connect"
	"github.com/sallyport-mcp/sallyport/gen/go/sallyport/workflow/v1/workflowv1connect"
	"github.com/sallyport-mcp/sallyport/pkg/access"
	"github.com/sallyport-mcp/sallyport/pkg/terms"
)

var (
	operator = &commonv1.Caller{Tenant: terms.DefaultTenant, Kind: terms.User, Role: terms.Admin}
	admin    = &commonv1.Caller{Tenant: "acme", Kind: terms.User, Role: terms.Admin}
	member   = &commonv1.Caller{Tenant: terms.DefaultTenant, Kind: terms.User, Role: terms.Member}
	auditor  = &commonv1.Caller{Tenant: terms.DefaultTenant, Kind: terms.User, Role: terms.Auditor}
	service  = &commonv1.Caller{Tenant: terms.DefaultTenant, Kind: terms.Service}
	agent    = &commonv1.Caller{Tenant: terms.DefaultTenant, Kind: terms.Agent}
	run      = &commonv1.Caller{Tenant: terms.DefaultTenant, Kind: terms.Run}
	team     = &commonv1.Caller{Tenant: terms.DefaultTenant, Kind: terms.Service, Scope: "web"}
	everyone = []*commonv1.Caller{operator, admin, member, auditor, service, team, agent, run}
)

// procedures returns the RPCs of each proto service. It starts from the files, so that it misses none that the table forgot to import.
func procedures(t *testing.T) map[string][]string {
	t.Helper()
	files, err := filepath.Glob("../../proto/sallyport/*/*/*.proto")
	require.NoError(t, err)
	found := map[string][]string{}
	for _, file := range files {
		descriptor, err := protoregistry.GlobalFiles.FindFileByPath(strings.TrimPrefix(filepath.ToSlash(file), "../../proto/"))
		require.NoError(t, err, "%s is not generated, or the table names none of its RPCs", file)
		for i := range descriptor.Services().Len() {
			owner := descriptor.Services().Get(i)
			name := string(owner.FullName())
			for j := range owner.Methods().Len() {
				found[name] = append(found[name], fmt.Sprintf("/%s/%s", name, owner.Methods().Get(j).Name()))
			}
		}
	}
	require.NotEmpty(t, found)
	return found
}

func TestEveryRPCIsInTheTable(t *testing.T) {
	for _, own := range procedures(t) {
		for _, procedure := range own {
			assert.NotEqual(t, access.Internal(procedure), slices.Contains(access.Public(), procedure), "add %s to the table", procedure)
		}
	}
}

func TestPublicAndInternalRPCsAreSeparateServices(t *testing.T) {
	for name, own := range procedures(t) {
		for _, procedure := range own {
			assert.Equal(t, access.Internal(own[0]), access.Internal(procedure), "%s mixes public and internal RPCs", name)
		}
	}
}

func TestNoTokenReachesAnInternalOrUnknownRPC(t *testing.T) {
	closed := []string{"", "/sallyport.workflow.v1.ApprovalService/ApproveAll"}
	for _, procedure := range closed {
		assert.False(t, access.Internal(procedure), "the gateway would be let through to %q", procedure)
	}
	for _, own := range procedures(t) {
		closed = append(closed, slices.DeleteFunc(own, func(procedure string) bool { return !access.Internal(procedure) })...)
	}
	require.Contains(t, closed, registryv1connect.RegistryServiceResolveSecretsProcedure)
	for _, procedure := range closed {
		for _, caller := range everyone {
			assert.Equal(t, connect.CodePermissionDenied, connect.CodeOf(access.Check(procedure, caller)), "%v calls %s", caller, procedure)
		}
	}
}

func TestACallerOfNoKnownKindMayCallNothing(t *testing.T) {
	for _, caller := range []*commonv1.Caller{
		nil, {Tenant: terms.DefaultTenant}, {Kind: terms.User}, {Kind: terms.User, Role: "root"}, {Role: terms.Admin},
		{Kind: terms.Agent, Role: terms.Admin}, {Kind: terms.Service, Role: terms.Admin}, {Kind: terms.Run, Role: terms.Member},
	} {
		for _, procedure := range slices.DeleteFunc(access.Public(), access.Open) {
			assert.Error(t, access.Check(procedure, caller), "%v calls %s", caller, procedure)
		}
	}
}

func admitsOnly(t *testing.T, procedure string, allowed ...*commonv1.Caller) {
	t.Helper()
	for _, caller := range everyone {
		assert.Equal(t, slices.Contains(allowed, caller), access.Check(procedure, caller) == nil, "%v calls %s", caller, procedure)
	}
}

func TestMachinesNeverVote(t *testing.T) {
	admitsOnly(t, workflowv1connect.ApprovalServiceApproveProcedure, operator, admin, member)
	admitsOnly(t, workflowv1connect.ApprovalServiceDenyProcedure, operator, admin, member)
	admitsOnly(t, workflowv1connect.ApprovalServiceRevokeProcedure, operator, admin, member)
}

func TestOnlyAdminsMintTheTokensThatVote(t *testing.T) {
	admitsOnly(t, identityv1connect.TokenServiceCreateTokenProcedure, operator, admin)
	admitsOnly(t, identityv1connect.SignInServiceCreateSignInLinkProcedure, operator, admin)
}

func TestOnlySigningInNeedsNoToken(t *testing.T) {
	for _, procedure := range access.Public() {
		signsIn := procedure == identityv1connect.SignInServiceSignInProcedure || strings.HasPrefix(procedure, "/"+gatewayv1connect.SignOnServiceName+"/")
		assert.Equal(t, signsIn, access.Open(procedure), procedure)
	}
}

func TestOnlyTheOperatorCreatesTenants(t *testing.T) {
	admitsOnly(t, identityv1connect.TenantServiceCreateTenantProcedure, operator)
}

func TestOnlyAdminsAndServiceTokensConfigure(t *testing.T) {
	admitsOnly(t, gatewayv1connect.ConfigServiceApplyProcedure, operator, admin, service, team)
	admitsOnly(t, registryv1connect.SecretServiceSetSecretProcedure, operator, admin, service, team)
}

func TestARefusalSaysWhomTheRPCIsFor(t *testing.T) {
	err := access.Check(workflowv1connect.ApprovalServiceApproveProcedure, &commonv1.Caller{Kind: terms.Agent, Name: "coder"})
	assert.ErrorContains(t, err, "agent:coder may not call Approve, which is for admins, members")
}
