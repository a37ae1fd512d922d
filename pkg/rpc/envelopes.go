package rpc

import (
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
	io.ReadCloser
	// unread is how much of a message is still to come.
	unread int
}

func (e *envelopes) Read(p []byte) (int, error) {
	if e.unread > 0 {
		return e.readMessage(p)
	}
	prefix, err := io.ReadAtLeast(e.ReadCloser, p[:min(len(p), prefixSize)], prefixSize)
	if err != nil {
		return prefix, err
	}
	e.unread = int(binary.BigEndian.Uint32(p[1:]))
	if e.unread == 0 {
		return prefix, nil
	}
	n, err := e.readMessage(p[prefix:])
	return prefix + n, err
}

func (e *envelopes) readMessage(p []byte) (int, error) {
	n, err := e.ReadCloser.Read(p[:min(len(p), e.unread)])
	e.unread -= n
	return n, err
}
