// Package access is the one table of who may call which RPC. An RPC that is missing from it is refused.
package access

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"

	"connectrpc.com/connect/v2"

	"github.com/sallyport-mcp/sallyport/gen/go/sallyport/audit/v1/auditv1connect"
	"github.com/sallyport-mcp/sallyport/gen/go/sallyport/ca/v1/cav1connect"
	commonv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/common/v1"
	"github.com/sallyport-mcp/sallyport/gen/go/sallyport/gateway/v1/gatewayv1connect"
	"github.com/sallyport-mcp/sallyport/gen/go/sallyport/identity/v1/identityv1connect"
	"github.com/sallyport-mcp/sallyport/gen/go/sallyport/mock/v1/mockv1connect"
	"github.com/sallyport-mcp/sallyport/gen/go/sallyport/policy/v1/policyv1connect"
	"github.com/sallyport-mcp/sallyport/gen/go/sallyport/proxy/v1/proxyv1connect"
	"github.com/sallyport-mcp/sallyport/gen/go/sallyport/registry/v1/registryv1connect"
	"github.com/sallyport-mcp/sallyport/gen/go/sallyport/workflow/v1/workflowv1connect"
	"github.com/sallyport-mcp/sallyport/pkg/terms"
)

// Who is a set of callers.
type Who uint16

// Callers. Only the gateway ever connects to a service; the others reach public RPCs through it.
const (
	Gateway  Who = 1 << iota // on its own account, which makes the RPC internal
	Operator                 // an admin of the default tenant
	Admin
	Member
	Auditor
	Service
	Agent
	Run
	Broker    // for one agent and one server
	Code      // the one-time code that connects a broker
	Anyone    // with no token
	Team      // a service token for one scope
	Collector // a service token that only reads the sealed log

	people = Admin | Member | Auditor
)

var table = map[string]Who{
	gatewayv1connect.ConfigServiceApplyProcedure:             Admin | Service | Team,
	gatewayv1connect.ConfigServiceApplyWithProgressProcedure: Admin | Service | Team,

	// Only a person accepts drift or confirms a rule.
	gatewayv1connect.ReviewServiceDiffServerProcedure:      Admin | Service,
	gatewayv1connect.ReviewServicePinServerProcedure:       Admin,
	gatewayv1connect.ReviewServiceListUpgradesProcedure:    Admin,
	gatewayv1connect.ReviewServiceListSuspensionsProcedure: Admin | Auditor | Service,
	gatewayv1connect.ReviewServiceConfirmRuleProcedure:     Admin,
	gatewayv1connect.ReviewServiceTestScriptProcedure:      Admin,
	registryv1connect.ServerServiceGetServerProcedure:      Admin | Service | Team,

	// A program may stop calls, and only a person lets them run again.
	gatewayv1connect.PauseServicePauseProcedure:      Admin | Service,
	gatewayv1connect.PauseServiceUnpauseProcedure:    Admin,
	policyv1connect.RuleServiceListPausesProcedure:   people | Service | Team,
	policyv1connect.PolicyServiceGetPausesProcedure:  Gateway,
	policyv1connect.PolicyServiceSetPauseProcedure:   Gateway,
	auditv1connect.AuditServiceAwaitAppendsProcedure: Gateway,

	gatewayv1connect.ActivityServiceWatchActivityProcedure: people,

	// An agent's own token neither adds a known value nor clears a mark. A broker passes on the person's words from a hook.
	gatewayv1connect.ConversationServiceListConversationsProcedure: people,
	gatewayv1connect.ConversationServiceGetConversationProcedure:   people,
	gatewayv1connect.ConversationServiceClearConversationProcedure: Admin | Member,
	gatewayv1connect.ConversationServiceSayProcedure:               Admin | Member | Broker,
	gatewayv1connect.BrokerServiceNoteValuesProcedure:              Broker,
	policyv1connect.RuleServiceListLabelsProcedure:                 Admin | Auditor | Service,
	policyv1connect.PolicyServiceGetLabellingProcedure:             Gateway,
	workflowv1connect.MemoryServiceReadMarksProcedure:              Gateway,
	workflowv1connect.MemoryServiceAddMarksProcedure:               Gateway,
	workflowv1connect.MemoryServiceAddValuesProcedure:              Gateway,
	workflowv1connect.MemoryServiceLookUpProcedure:                 Gateway,
	workflowv1connect.MemoryServiceFindConversationsProcedure:      Gateway,
	workflowv1connect.MemoryServiceClearProcedure:                  Gateway,

	gatewayv1connect.BrokerServiceReportHealthProcedure:  Broker,
	registryv1connect.RegistryServiceNoteBrokerProcedure: Gateway,

	workflowv1connect.QuestionServiceListQuestionsProcedure:  people,
	workflowv1connect.QuestionServiceAnswerQuestionProcedure: people,

	gatewayv1connect.SignOnServiceGetProviderProcedure:    Anyone,
	gatewayv1connect.SignOnServiceStartSignOnProcedure:    Anyone,
	gatewayv1connect.SignOnServiceFinishSignOnProcedure:   Anyone,
	identityv1connect.FederationServiceGetSignOnProcedure: Gateway,
	identityv1connect.FederationServiceBeginProcedure:     Gateway,
	identityv1connect.FederationServiceCompleteProcedure:  Gateway,

	gatewayv1connect.ConsentServiceReadConsentProcedure:            people,
	gatewayv1connect.ConsentServiceAnswerConsentProcedure:          people,
	identityv1connect.ClientTokenServiceListOfferedAgentsProcedure: Gateway,
	identityv1connect.ClientTokenServiceAuthorizeProcedure:         Gateway,
	identityv1connect.ClientTokenServiceExchangeProcedure:          Gateway,
	identityv1connect.ClientTokenServiceSurrenderProcedure:         Gateway,

	gatewayv1connect.UserServiceDisableUserProcedure:        Admin,
	gatewayv1connect.UserServiceEnableUserProcedure:         Admin,
	identityv1connect.TenantServiceListTenantsProcedure:     Operator,
	identityv1connect.TenantServiceSetQuotaProcedure:        Operator,
	identityv1connect.IdentityServiceSetDisabledProcedure:   Gateway,
	workflowv1connect.AuthorityServiceEndAuthorityProcedure: Gateway,

	identityv1connect.SignInServiceSignInProcedure:           Anyone,
	identityv1connect.SignInServiceSignOutProcedure:          people,
	identityv1connect.SignInServiceSetPasswordProcedure:      people,
	identityv1connect.SignInServiceCreateSignInLinkProcedure: Admin,
	identityv1connect.DirectoryServiceListUsersProcedure:     Admin | Auditor,
	identityv1connect.DirectoryServiceListAgentsProcedure:    people | Service,
	gatewayv1connect.ConfigServiceListSecretsProcedure:       Admin | Auditor | Service,

	identityv1connect.TenantServiceCreateTenantProcedure: Operator,
	identityv1connect.TokenServiceWhoAmIProcedure:        people | Service | Team | Collector,
	identityv1connect.TokenServiceCreateTokenProcedure:   Admin,
	identityv1connect.TokenServiceListTokensProcedure:    people,
	identityv1connect.TokenServiceRevokeTokenProcedure:   people,

	registryv1connect.ServerServiceListServersProcedure: people | Service | Team,
	registryv1connect.SecretServiceSetSecretProcedure:   Admin | Service | Team,

	registryv1connect.SecretServiceResealProcedure: Operator,

	// The registry leaves the tenant's one login to admins, since that lends a person's account to everybody.
	registryv1connect.ServerLoginServiceStartLoginProcedure:  people,
	registryv1connect.ServerLoginServiceFinishLoginProcedure: people,
	registryv1connect.ServerLoginServiceLogoutProcedure:      people,
	registryv1connect.ServerLoginServiceSetOwnKeysProcedure:  people,
	registryv1connect.ServerLoginServiceGetOwnLoginProcedure: people,
	registryv1connect.ServerLoginServiceListLoginsProcedure:  people,
	registryv1connect.RegistryServiceFindLoginsProcedure:     Gateway,
	registryv1connect.RegistryServiceEndLoginsProcedure:      Gateway,
	identityv1connect.IdentityServiceListRetiredProcedure:    Gateway,
	registryv1connect.RegistryServiceRejectTokenProcedure:    Gateway,

	policyv1connect.RuleServiceListRulesProcedure:      Admin | Auditor | Service | Team,
	policyv1connect.RuleServiceCheckPredicateProcedure: Admin | Auditor | Service | Team,
	gatewayv1connect.ReviewServiceExplainCallProcedure: Admin | Auditor | Service,

	// Machines never vote.
	workflowv1connect.ApprovalServiceListApprovalsProcedure: people,
	workflowv1connect.ApprovalServiceGetApprovalProcedure:   people,
	workflowv1connect.ApprovalServiceApproveProcedure:       Admin | Member,
	workflowv1connect.ApprovalServiceDenyProcedure:          Admin | Member,
	workflowv1connect.ApprovalServiceRevokeProcedure:        Admin | Member,

	auditv1connect.AuditLogServiceListRecordsProcedure:            people,
	workflowv1connect.CertificateServiceListCertificatesProcedure: people,
	registryv1connect.ServerServiceGetPinnedToolsProcedure:        people | Service | Team,

	auditv1connect.ChannelServiceListChannelsProcedure: Admin | Service,
	gatewayv1connect.NotifyServiceTestChannelProcedure: Admin,

	auditv1connect.AuditLogServiceCountDecisionsProcedure:   people,
	auditv1connect.AuditLogServiceGetCheckpointProcedure:    Admin | Auditor | Service | Collector,
	gatewayv1connect.EvidenceServiceGetStoryProcedure:       people,
	gatewayv1connect.EvidenceServiceCheckArgumentsProcedure: Admin | Auditor,
	gatewayv1connect.EvidenceServiceExportRecordsProcedure:  people | Collector,
	gatewayv1connect.ArchiveServiceExportArchiveProcedure:   Operator,
	gatewayv1connect.ArchiveServiceCutLogProcedure:          Operator,

	gatewayv1connect.WorkflowServiceSaveWorkflowProcedure:   Admin | Member | Service,
	gatewayv1connect.WorkflowServiceDeleteWorkflowProcedure: Admin | Member | Service,
	gatewayv1connect.WorkflowServiceGetWorkflowProcedure:    people | Service,
	gatewayv1connect.WorkflowServiceListWorkflowsProcedure:  people | Service,

	// A run rests on a person's authority, so only people start and shape one.
	gatewayv1connect.RunServiceStartRunProcedure:       Admin | Member,
	gatewayv1connect.RunServiceAddSessionProcedure:     Admin | Member,
	gatewayv1connect.RunServiceSaveTaskProcedure:       Admin | Member,
	gatewayv1connect.RunServiceAssignTaskProcedure:     Admin | Member,
	gatewayv1connect.RunServiceCancelRunProcedure:      Admin | Member,
	gatewayv1connect.RunServiceGetRunProcedure:         people,
	gatewayv1connect.RunServiceListRunsProcedure:       people,
	gatewayv1connect.RunServiceListTranscriptProcedure: people,

	// A code pins a server's tools, unless a member has made it, for an agent of their own.
	gatewayv1connect.BrokerServiceEnrollProcedure:         Admin | Member,
	gatewayv1connect.BrokerServiceGetEnrolmentProcedure:   Code | Broker,
	gatewayv1connect.BrokerServiceConnectProcedure:        Code,
	gatewayv1connect.BrokerServiceReportDriftProcedure:    Broker,
	gatewayv1connect.BrokerServiceAwaitDecisionProcedure:  Broker,
	gatewayv1connect.BrokerServiceReportDeclinedProcedure: Broker,
	gatewayv1connect.BrokerServiceRenewProcedure:          Broker,
	gatewayv1connect.BrokerServiceAskProcedure:            Broker,
	gatewayv1connect.BrokerServiceCompleteProcedure:       Broker,
	identityv1connect.IdentityServiceCreateCodeProcedure:  Gateway,
	identityv1connect.IdentityServiceRedeemCodeProcedure:  Gateway,

	workflowv1connect.InspectionServiceInspectApprovalProcedure: Gateway,
	workflowv1connect.InspectionServiceInspectRunProcedure:      Gateway,
	workflowv1connect.InspectionServiceCastVoteProcedure:        Gateway,
	policyv1connect.ForesightServiceJudgeAheadProcedure:         Gateway,

	gatewayv1connect.TaskServiceListTasksProcedure:       Run,
	gatewayv1connect.TaskServiceStartTaskProcedure:       Run,
	gatewayv1connect.TaskServiceFinishTaskProcedure:      Run,
	gatewayv1connect.TaskServiceRequestApprovalProcedure: Run,

	identityv1connect.IdentityServiceAuthenticateProcedure:          Gateway,
	identityv1connect.IdentityServiceGetUsersProcedure:              Gateway,
	identityv1connect.IdentityServiceFindEnrolmentProcedure:         Gateway,
	identityv1connect.IdentityServiceApplyProcedure:                 Gateway,
	identityv1connect.IdentityServiceCreateSessionTokenProcedure:    Gateway,
	registryv1connect.RegistryServiceResolveProcedure:               Gateway,
	registryv1connect.RegistryServiceListToolsProcedure:             Gateway,
	registryv1connect.RegistryServiceGetServersProcedure:            Gateway,
	registryv1connect.RegistryServiceListSecretsProcedure:           Gateway,
	registryv1connect.RegistryServiceResolveSecretsProcedure:        Gateway,
	registryv1connect.RegistryServiceObserveProcedure:               Gateway,
	registryv1connect.RegistryServiceCompareProcedure:               Gateway,
	registryv1connect.RegistryServicePinProcedure:                   Gateway,
	registryv1connect.RegistryServiceApplyProcedure:                 Gateway,
	workflowv1connect.AskingServiceAskProcedure:                     Gateway,
	workflowv1connect.AskingServiceAwaitAnswerProcedure:             Gateway,
	workflowv1connect.AskingServiceDismissProcedure:                 Gateway,
	workflowv1connect.AuthorityServiceGetStandingProcedure:          Gateway,
	workflowv1connect.AuthorityServiceReconcileProcedure:            Gateway,
	workflowv1connect.AuthorityServiceForeseeProcedure:              Gateway,
	workflowv1connect.AuthorityServiceListNeedsProcedure:            Gateway,
	workflowv1connect.AuthorityServiceListGrantedProcedure:          Gateway,
	workflowv1connect.AuthorityServiceSpendProcedure:                Gateway,
	workflowv1connect.DefinitionServiceApplyProcedure:               Gateway,
	workflowv1connect.DefinitionServiceReadProcedure:                Gateway,
	workflowv1connect.ProgressServiceCreateRunProcedure:             Gateway,
	workflowv1connect.ProgressServiceChangeRunProcedure:             Gateway,
	workflowv1connect.ProgressServiceReadRunProcedure:               Gateway,
	workflowv1connect.ProgressServiceFindRunsProcedure:              Gateway,
	workflowv1connect.TicketServiceHoldProcedure:                    Gateway,
	workflowv1connect.TicketServiceAwaitProcedure:                   Gateway,
	workflowv1connect.TicketServiceDeclineProcedure:                 Gateway,
	workflowv1connect.TicketServiceClaimProcedure:                   Gateway,
	workflowv1connect.TicketServiceRenewProcedure:                   Gateway,
	workflowv1connect.TicketServiceCompleteProcedure:                Gateway,
	workflowv1connect.TicketServiceDeliverProcedure:                 Gateway,
	cav1connect.CertificateAuthorityServiceProveProcedure:           Gateway,
	policyv1connect.PolicyServiceGetRuleSetVersionProcedure:         Gateway,
	policyv1connect.PolicyServiceDecideProcedure:                    Gateway,
	policyv1connect.PolicyServiceExplainProcedure:                   Gateway,
	policyv1connect.PolicyServiceFilterCallableProcedure:            Gateway,
	policyv1connect.PolicyServiceReviewProcedure:                    Gateway,
	policyv1connect.PolicyServiceForeseeRulesProcedure:              Gateway,
	policyv1connect.PolicyServiceRejudgeProcedure:                   Gateway,
	policyv1connect.PolicyServiceConfirmProcedure:                   Gateway,
	policyv1connect.PolicyServiceApplyProcedure:                     Gateway,
	mockv1connect.MockServiceCheckProcedure:                         Gateway,
	mockv1connect.MockServiceCopyProcedure:                          Gateway,
	mockv1connect.MockServiceAnswerProcedure:                        Gateway,
	mockv1connect.MockServiceNoteProcedure:                          Gateway,
	mockv1connect.MockServiceListCallsProcedure:                     Gateway,
	auditv1connect.AuditServiceAppendBatchProcedure:                 Gateway,
	auditv1connect.AuditServiceGetVersionProcedure:                  Gateway,
	auditv1connect.AuditServiceAppendProcedure:                      Gateway,
	auditv1connect.NoticeServiceApplyChannelsProcedure:              Gateway,
	auditv1connect.NoticeServiceGetChannelsProcedure:                Gateway,
	auditv1connect.NoticeServiceLeaseProcedure:                      Gateway,
	auditv1connect.NoticeServiceSettleProcedure:                     Gateway,
	workflowv1connect.TicketServiceRecallProcedure:                  Gateway,
	workflowv1connect.TicketServiceSpendRememberedProcedure:         Gateway,
	auditv1connect.AuditServiceTraceProcedure:                       Gateway,
	auditv1connect.AuditServiceReadSealedProcedure:                  Gateway,
	auditv1connect.AuditServiceGetPartProcedure:                     Gateway,
	auditv1connect.AuditServiceCutProcedure:                         Gateway,
	cav1connect.CertificateAuthorityServiceGetCertificatesProcedure: Gateway,
	proxyv1connect.ProxyServiceReadyProcedure:                       Gateway,
	proxyv1connect.ProxyServiceInspectProcedure:                     Gateway,
	proxyv1connect.ProxyServiceTestScriptProcedure:                  Gateway,
	proxyv1connect.ProxyServiceRemoveHomeProcedure:                  Gateway,
	proxyv1connect.ProxyServiceRelayProcedure:                       Gateway,
}

// Public lists the procedures that the gateway serves.
func Public() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(table)), Internal)
}

// Internal reports whether a procedure is the gateway's alone.
func Internal(procedure string) bool { return table[procedure] == Gateway }

// TakesCode reports whether a one-time code can stand in for a token.
func TakesCode(procedure string) bool { return table[procedure]&Code != 0 }

// Open reports whether a procedure needs no token.
func Open(procedure string) bool { return table[procedure] == Anyone }

// Callers returns who may call a procedure.
func Callers(procedure string) Who { return table[procedure] }

// Check returns an error, written for the caller, unless they may call a public procedure.
func Check(procedure string, caller *commonv1.Caller) error {
	allowed := table[procedure]
	if allowed&(whoIs(caller)|Anyone) != 0 {
		return nil
	}
	if caller.GetKind() == terms.User {
		return connect.Errorf(connect.CodePermissionDenied, "the %s %s may not do this, which is for %s", caller.Role, caller.Name, allowed)
	}
	if caller.GetCollector() {
		return connect.Errorf(connect.CodePermissionDenied, "a collector's token only exports the sealed log, and may not call %s", path.Base(procedure))
	}
	if caller.GetScope() != "" {
		return connect.Errorf(connect.CodePermissionDenied, "a token for the scope %s may not call %s", caller.Scope, path.Base(procedure))
	}
	return connect.Errorf(connect.CodePermissionDenied, "%s:%s may not call %s, which is for %s",
		caller.GetKind(), caller.GetName(), path.Base(procedure), allowed)
}

func whoIs(caller *commonv1.Caller) Who {
	switch caller.GetKind() + "/" + caller.GetRole() {
	case terms.User + "/" + terms.Admin:
		if caller.GetTenant() == terms.DefaultTenant {
			return Admin | Operator
		}
		return Admin
	case terms.User + "/" + terms.Member:
		return Member
	case terms.User + "/" + terms.Auditor:
		return Auditor
	case terms.Service + "/":
		if caller.GetScope() != "" {
			return Team
		}
		if caller.GetCollector() {
			return Collector
		}
		return Service
	case terms.Code + "/":
		return Code
	case terms.Agent + "/":
		if caller.GetBroker() != "" {
			return Broker
		}
		return Agent
	case terms.Run + "/":
		return Run
	}
	return 0
}

func (w Who) String() string {
	var names []string
	for i, name := range []string{
		"the gateway", "admins of the default tenant", "admins", "members", "auditors", "service tokens", "agents", "runs", "brokers",
		"one-time codes", "anyone", "teams' tokens", "collectors",
	} {
		if w&(1<<i) != 0 {
			names = append(names, name)
		}
	}
	return cmp.Or(strings.Join(names, ", "), "nobody")
}
