package chain

import (
	"context"
	"errors"

	"github.com/sallyport-mcp/sallyport/services/internal/pauses"
)

// notPaused refuses the calls that a pause covers, whatever has been approved.
type notPaused struct{}

func (notPaused) Check(_ context.Context, call *Call) error {
	if pause := pauses.Over(call.Rules.Pauses, call.Caller, call.Tool.Server); pause != nil {
		return errors.New(pauses.Refusal(pause))
	}
	return nil
}
