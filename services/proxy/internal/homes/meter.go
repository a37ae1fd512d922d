package homes

import (
	"fmt"
	"sync"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/sallyport-mcp/sallyport/pkg/disk"
)

const (
	// While a disk has less than lowDisk free, no home on it may be larger than smallHome.
	lowDisk   = 512 << 20
	smallHome = 64 << 20

	// A home that is in use is measured this often, or less if that would take over a twentieth of the time.
	measureEvery = 500 * time.Millisecond
	restFactor   = 20
)

// Meter holds homes to a size. No call waits for it, unless its home was too large when it was last measured.
type Meter struct {
	// Limit is in bytes. Zero is none.
	Limit int
	homes sync.Map
}

type reading struct {
	mu        sync.Mutex
	excess    string
	measuring bool
	next      time.Time
}

func (m *Meter) reading(home string) *reading {
	found, _ := m.homes.LoadOrStore(home, &reading{})
	return found.(*reading)
}

// Excess says why a home was too large at its last measurement, or returns "". It starts the next one if that is due.
func (m *Meter) Excess(home string) string {
	r := m.reading(home)
	r.mu.Lock()
	defer r.mu.Unlock()
	if m.Limit > 0 && !r.measuring && time.Now().After(r.next) {
		r.measuring = true
		go m.measure(home, r)
	}
	return r.excess
}

// Admit is Excess for a server that is about to start. It looks again before it refuses, since somebody may have made room.
func (m *Meter) Admit(home string) string {
	if m.Excess(home) == "" {
		return ""
	}
	return m.measure(home, m.reading(home))
}

func (m *Meter) measure(home string, r *reading) string {
	began := time.Now()
	excess := m.judge(home)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.excess, r.measuring = excess, false
	r.next = time.Now().Add(max(measureEvery, restFactor*time.Since(began)))
	return excess
}

func (m *Meter) judge(home string) string {
	used, err := disk.Used(home, m.Limit)
	free, freeErr := disk.Free(home)
	switch {
	case err != nil:
		return "The server's home has a directory that cannot be read, so its size is unknown. The operator can delete that"
	case used > m.Limit:
		return fmt.Sprintf("The server's home is over its limit of %s. The operator can delete files there, or raise it with --max-home",
			humanize.IBytes(uint64(m.Limit)))
	case freeErr == nil && free < lowDisk && used > smallHome:
		return fmt.Sprintf("The disk is nearly full, so a home may take only %s, and the server's takes %s. "+
			"The operator can delete files there, or free %s",
			humanize.IBytes(smallHome), humanize.IBytes(uint64(used)), humanize.IBytes(uint64(lowDisk-free)))
	}
	return ""
}
