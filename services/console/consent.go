package console

import (
	"strings"

	gatewayv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/gateway/v1"
	"github.com/sallyport-mcp/sallyport/services/console/internal/view"
)

// leadsElsewhere lets a page's form be answered with a redirect to another site, which browsers otherwise stop.
func (v *visit) leadsElsewhere() {
	v.w.Header().Set("Content-Security-Policy", strings.Replace(contentPolicy, "form-action 'self'; ", "", 1))
}

// consentPage is where an MCP client sends its person.
func consentPage(v *visit) error {
	asked, err := v.consent.ReadConsent(v.ctx, &gatewayv1.ReadConsentRequest{Query: v.r.URL.RawQuery})
	if err != nil {
		return err
	}
	v.leadsElsewhere()
	return v.show(view.Consent(asked))
}

// answerConsent takes the answer from the form alone, since the client has written the query.
func answerConsent(v *visit) error {
	req := &gatewayv1.AnswerConsentRequest{Query: v.r.URL.RawQuery}
	if v.r.PostForm.Get("answer") == "allow" {
		req.Agent = v.r.PostForm.Get("agent")
	}
	res, err := v.consent.AnswerConsent(v.ctx, req)
	if err != nil {
		return err
	}
	return v.redirect(res.Url)
}
