package console

import (
	"context"

	"connectrpc.com/connect/v2"

	"github.com/sallyport-mcp/sallyport/gen/go/sallyport/audit/v1/auditv1connect"
	"github.com/sallyport-mcp/sallyport/gen/go/sallyport/gateway/v1/gatewayv1connect"
	"github.com/sallyport-mcp/sallyport/gen/go/sallyport/identity/v1/identityv1connect"
	"github.com/sallyport-mcp/sallyport/gen/go/sallyport/policy/v1/policyv1connect"
	"github.com/sallyport-mcp/sallyport/gen/go/sallyport/registry/v1/registryv1connect"
	"github.com/sallyport-mcp/sallyport/gen/go/sallyport/workflow/v1/workflowv1connect"
)

// api holds the clients of the public API.
type api struct {
	activity      gatewayv1connect.ActivityServiceClient
	approvals     workflowv1connect.ApprovalServiceClient
	brokers       gatewayv1connect.BrokerServiceClient
	certificates  workflowv1connect.CertificateServiceClient
	config        gatewayv1connect.ConfigServiceClient
	consent       gatewayv1connect.ConsentServiceClient
	logins        registryv1connect.ServerLoginServiceClient
	conversations gatewayv1connect.ConversationServiceClient
	directory     identityv1connect.DirectoryServiceClient
	evidence      gatewayv1connect.EvidenceServiceClient
	log           auditv1connect.AuditLogServiceClient
	pausing       gatewayv1connect.PauseServiceClient
	questions     workflowv1connect.QuestionServiceClient
	review        gatewayv1connect.ReviewServiceClient
	rules         policyv1connect.RuleServiceClient
	runs          gatewayv1connect.RunServiceClient
	secrets       registryv1connect.SecretServiceClient
	servers       registryv1connect.ServerServiceClient
	sessions      identityv1connect.SignInServiceClient
	signOn        gatewayv1connect.SignOnServiceClient
	tokens        identityv1connect.TokenServiceClient
	users         gatewayv1connect.UserServiceClient
	workflows     gatewayv1connect.WorkflowServiceClient
}

func newAPI(transport connect.Transport) api {
	client := connect.NewClient(transport, bearer)
	return api{
		activity:      gatewayv1connect.NewActivityServiceClient(client),
		approvals:     workflowv1connect.NewApprovalServiceClient(client),
		brokers:       gatewayv1connect.NewBrokerServiceClient(client),
		certificates:  workflowv1connect.NewCertificateServiceClient(client),
		config:        gatewayv1connect.NewConfigServiceClient(client),
		consent:       gatewayv1connect.NewConsentServiceClient(client),
		logins:        registryv1connect.NewServerLoginServiceClient(client),
		conversations: gatewayv1connect.NewConversationServiceClient(client),
		directory:     identityv1connect.NewDirectoryServiceClient(client),
		evidence:      gatewayv1connect.NewEvidenceServiceClient(client),
		log:           auditv1connect.NewAuditLogServiceClient(client),
		pausing:       gatewayv1connect.NewPauseServiceClient(client),
		questions:     workflowv1connect.NewQuestionServiceClient(client),
		review:        gatewayv1connect.NewReviewServiceClient(client),
		rules:         policyv1connect.NewRuleServiceClient(client),
		runs:          gatewayv1connect.NewRunServiceClient(client),
		secrets:       registryv1connect.NewSecretServiceClient(client),
		servers:       registryv1connect.NewServerServiceClient(client),
		sessions:      identityv1connect.NewSignInServiceClient(client),
		signOn:        gatewayv1connect.NewSignOnServiceClient(client),
		tokens:        identityv1connect.NewTokenServiceClient(client),
		users:         gatewayv1connect.NewUserServiceClient(client),
		workflows:     gatewayv1connect.NewWorkflowServiceClient(client),
	}
}

type tokenKey struct{}

// bearer sends the visitor's token with each RPC.
func bearer(next connect.ClientFunc) connect.ClientFunc {
	return func(ctx context.Context, spec connect.Spec) (connect.ClientStream, error) {
		if token, ok := ctx.Value(tokenKey{}).(string); ok {
			info, _ := connect.CallInfoForClientContext(ctx)
			info.RequestHeader().Set("Authorization", "Bearer "+token)
		}
		return next(ctx, spec)
	}
}
