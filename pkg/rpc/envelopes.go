package rpc

import (
	"bufio"
	"encoding/binary"
	"io"
)

const (
	// streamType is the media type of a stream of messages.
	streamType = "application/connect+proto"
	// prefixSize is that of what comes before each: a byte of flags, and the message's length.
	prefixSize = 5
)

// envelopes is the body of a streaming request. Connect writes a message's prefix on its own, and HTTP/2 would send that
// as a frame of its own. This reads on, so that the two leave together. It never waits for the next message.
type envelopes struct {
	io.Closer
	body *bufio.Reader
	// unread is how much of a message is still to come.
	unread int
}

func joinPrefixes(body io.ReadCloser) io.ReadCloser {
	return &envelopes{Closer: body, body: bufio.NewReader(body)}
}

// awaitMessage fills the buffer with the start of the next message. It leaves a body's end or failure for Read to meet.
func (e *envelopes) awaitMessage() {
	e.unread = prefixSize
	if prefix, err := e.body.Peek(prefixSize); err == nil {
		e.unread += int(binary.BigEndian.Uint32(prefix[1:]))
		_, _ = e.body.Peek(min(e.unread, e.body.Size()))
	}
}

func (e *envelopes) Read(p []byte) (int, error) {
	if e.unread == 0 {
		e.awaitMessage()
	}
	n, err := e.body.Read(p[:min(len(p), e.unread)])
	e.unread -= n
	return n, err
}
