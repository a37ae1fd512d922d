package backlog

import (
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestAReaderWaitsForItsOwnItemsAndNoLonger(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var writes Backlog[int]
		var written [][]int
		write := func(items []int) {
			time.Sleep(time.Second)
			written = append(written, items)
		}
		began := time.Now()
		writes.Add("a/1", 1, write)
		writes.Add("a/1", 2, write)
		writes.Add("b/1", 3, func([]int) { time.Sleep(time.Hour) })
		writes.Await(t.Context(), "a/")
		assert.Equal(t, [][]int{{1, 2}}, written)
		assert.Equal(t, time.Second, time.Since(began))
		writes.Await(t.Context(), "")
	})
}

func TestAFullBacklogMakesTheWriterWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var writes Backlog[int]
		for i := range maxBatches {
			writes.Add(strconv.Itoa(i), i, func([]int) { time.Sleep(time.Hour) })
		}
		var written []int
		writes.Add("more", 7, func(items []int) { written = items })
		assert.Equal(t, []int{7}, written)
		writes.Await(t.Context(), "")
	})
}
