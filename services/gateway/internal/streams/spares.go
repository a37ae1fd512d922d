package streams

import (
	"context"

	"github.com/sallyport-mcp/sallyport/pkg/rpc"
	"github.com/sallyport-mcp/sallyport/pkg/serverdef"
	"github.com/sallyport-mcp/sallyport/services/internal/flight"
)

type serverKey struct{ tenant, server string }

// home is a server's one home or, with a person's id, theirs at a server that is declared per_user.
type home struct {
	serverKey
	personID string
}

// spareSlot is one home's calls on this gateway, and the sandbox that waits for the next. The pool's lock guards it.
// There is one spare at most, because the end of any call makes the others' view of the server's home stale.
type spareSlot struct {
	running int
	spare   *stream
	// person is whom the spare is for.
	person string
}

// doWithSpare sends a call to the sandbox that was started ahead, if one fits it, and then starts the next.
func (p *Pool) doWithSpare(ctx context.Context, call Call) flight.Outcome {
	caller := rpc.Caller(ctx)
	key := home{serverKey{caller.Tenant, call.Server.Definition.Name}, call.Target.PersonId}
	own := p.claimSpare(key, caller.Person, call)
	if own == nil {
		own = p.newStream(ctx, call)
	}
	outcome := own.do(ctx, call)
	own.close()
	p.replaceSpare(ctx, key, call, !outcome.Failure.GetUnsent() && own.unpaused.Err() == nil)
	return outcome
}

func (p *Pool) claimSpare(key home, person string, call Call) *stream {
	p.mu.Lock()
	defer p.mu.Unlock()
	slot := p.spares[key]
	if slot == nil {
		slot = &spareSlot{}
		p.spares[key] = slot
	}
	slot.running++
	spare := slot.spare
	if spare == nil || slot.person != person || !spare.serves(call) {
		return nil
	}
	slot.spare = nil
	return spare
}

// replaceSpare follows a call. While others are still running, the last of them starts the spare.
func (p *Pool) replaceSpare(ctx context.Context, key home, call Call, wasSent bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	slot := p.spares[key]
	slot.running--
	if slot.spare != nil {
		slot.spare.close()
		slot.spare = nil
	}
	switch {
	case slot.running > 0:
	case wasSent && p.serving.Err() == nil:
		slot.spare, slot.person = p.newStream(ctx, call), rpc.Caller(ctx).Person
		go p.holdSpare(key, slot.spare, call.Credential)
	default:
		delete(p.spares, key)
	}
}

// holdSpare starts a spare's sandbox, and closes it if it is still unclaimed when it has become idle or out of date.
func (p *Pool) holdSpare(key home, spare *stream, credential string) {
	spare.startAhead()
	waiting, cancel := context.WithTimeout(spare.current, serverdef.IdleTimeout(spare.server.Definition))
	defer cancel()
	p.follow(waiting, spare, credential, nil)

	p.mu.Lock()
	defer p.mu.Unlock()
	slot := p.spares[key]
	if slot == nil || slot.spare != spare {
		return
	}
	spare.close()
	slot.spare = nil
	if slot.running == 0 {
		delete(p.spares, key)
	}
}
