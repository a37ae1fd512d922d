package words

import (
	"fmt"

	commonv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/common/v1"
	"github.com/sallyport-mcp/sallyport/pkg/mcpreply"
	"github.com/sallyport-mcp/sallyport/pkg/terms"
)

// LoginPrompt is what a client shows beside the link to a person's own login.
func LoginPrompt(person, server string) string {
	return fmt.Sprintf("%s needs the own login of %s. Open the link to make it.", server, person)
}

// LoginNeeded tells of a call that waits for no more than its person's own login.
func LoginNeeded(person, server, link string) *commonv1.Reply {
	const text = "This call did not run, because %s needs the own login of %s. Ask them to open %s and then send the call again. " +
		"Never ask for a password or a key yourself."
	return mcpreply.Decision{Outcome: terms.Denied, URL: link}.Reply(fmt.Sprintf(text, server, person, link))
}
