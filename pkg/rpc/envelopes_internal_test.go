package rpc

import (
	"bytes"
	"encoding/binary"
	"io"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func prefixOf(size int) []byte { return binary.BigEndian.AppendUint32([]byte{0}, uint32(size)) }

func TestReadsOfAnySizeGiveTheWholeStream(t *testing.T) {
	var stream []byte
	for _, size := range []int{0, 7, 10_000, 4091, 1} {
		stream = append(stream, prefixOf(size)...)
		stream = append(stream, strings.Repeat("m", size)...)
	}
	// One that is cut off must look so to the server too.
	for _, sent := range [][]byte{stream, stream[:len(stream)-1], stream[:len(stream)-3]} {
		assert.NoError(t, iotest.TestReader(joinPrefixes(io.NopCloser(bytes.NewReader(sent))), sent))
	}
}

func TestAMessageIsReadWithItsPrefixAndWithoutWaitingForTheNext(t *testing.T) {
	// A read that waits for more than was written is a deadlock, which fails the test.
	synctest.Test(t, func(t *testing.T) {
		reader, writer := io.Pipe()
		body, buffer := joinPrefixes(reader), make([]byte, 16)
		for _, test := range []struct {
			size  int
			reads []int
		}{{3, []int{8}}, {0, []int{5}}, {11, []int{16}}, {30, []int{16, 16, 3}}, {1, []int{6}}} {
			prefix, message := prefixOf(test.size), strings.Repeat("m", test.size)
			go func() {
				_, _ = writer.Write(prefix)
				if message != "" {
					_, _ = io.WriteString(writer, message)
				}
			}()
			var read []byte
			for _, size := range test.reads {
				n, err := body.Read(buffer)
				require.NoError(t, err)
				require.Equal(t, size, n)
				read = append(read, buffer[:n]...)
			}
			assert.Equal(t, string(prefix)+message, string(read))
		}
		require.NoError(t, writer.Close())
		_, err := body.Read(buffer)
		assert.Equal(t, io.EOF, err)
	})
}
