package console

import (
	"net/http"
	"strings"
	"unicode"

	gatewayv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/gateway/v1"
	policyv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/policy/v1"
	"github.com/sallyport-mcp/sallyport/services/console/internal/view"
)

// explainPage takes its call by POST, which keeps arguments out of addresses and so out of proxies' logs.
func explainPage(v *visit) error {
	if v.r.Method != http.MethodPost {
		return v.show(view.Explain(v.r.Form, nil))
	}
	server, tool, ok := strings.Cut(v.field("tool"), "/")
	if !ok {
		return v.showAgain(invalid("write the tool as SERVER/TOOL, such as bank/transfer"), view.Explain(v.r.Form, nil))
	}
	trial := &policyv1.Trial{Server: server, Tool: tool, Arguments: v.field("arguments"), Agent: v.field("agent"), Task: v.field("task")}
	trial.Person, trial.Groups = v.field("person"), strings.FieldsFunc(v.field("groups"), separates)
	trial.Marks, trial.Known = strings.FieldsFunc(v.field("marks"), separates), strings.FieldsFunc(v.field("known"), separates)
	res, err := v.review.ExplainCall(v.ctx, &gatewayv1.ExplainCallRequest{Trial: trial})
	if err != nil {
		return v.showAgain(err, view.Explain(v.r.Form, nil))
	}
	return v.show(view.Explain(v.r.Form, res.Explanation))
}

func separates(r rune) bool { return r == ',' || unicode.IsSpace(r) }
