package cli

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sallyport-mcp/sallyport/pkg/period"
	"github.com/sallyport-mcp/sallyport/pkg/rpc"
)

// durationFlag is a duration that may be given in days, and may be absent.
type durationFlag struct{ value *durationpb.Duration }

func (f *durationFlag) Set(text string) error {
	parsed, err := period.Parse(text)
	f.value = durationpb.New(parsed)
	return err
}

func (*durationFlag) String() string { return "" }

func (*durationFlag) Type() string { return "duration" }

// timeFlag is a moment: a date or a time, local unless it has a zone, or how long ago.
type timeFlag struct{ value *timestamppb.Timestamp }

func (f *timeFlag) Set(text string) error {
	if ago, err := period.Parse(text); err == nil {
		f.value = timestamppb.New(time.Now().Add(-ago))
		return nil
	}
	for _, layout := range []string{time.RFC3339, zonedTime, time.DateTime, "2006-01-02T15:04:05", time.DateOnly} {
		if moment, err := time.ParseInLocation(layout, text, time.Local); err == nil {
			f.value = timestamppb.New(moment)
			return nil
		}
	}
	return errors.New("write a time as 2026-03-01, as 2026-03-01T09:00:00Z, or as how long ago, such as 2h or 7d")
}

func (*timeFlag) String() string { return "" }

func (*timeFlag) Type() string { return "time" }

// sizeFlag is a number of bytes, such as 8MiB.
type sizeFlag struct{ bytes *int }

func (f sizeFlag) Set(text string) error {
	size, err := humanize.ParseBytes(text)
	if err != nil || size == 0 || size > rpc.MaxMessage/2 {
		return fmt.Errorf("write a size such as 8MiB, up to %s", humanize.IBytes(rpc.MaxMessage/2))
	}
	*f.bytes = int(size)
	return nil
}

func (f sizeFlag) String() string {
	if f.bytes == nil {
		return ""
	}
	// The proxy is given its flags in this form, so it must not round.
	text := strings.ReplaceAll(strings.Replace(humanize.IBytes(uint64(*f.bytes)), ".0", "", 1), " ", "")
	if size, _ := humanize.ParseBytes(text); size != uint64(*f.bytes) {
		return strconv.Itoa(*f.bytes)
	}
	return text
}

func (sizeFlag) Type() string { return "size" }

// memoryFlag is a size that is not bound by what a message can hold.
type memoryFlag struct{ sizeFlag }

func (f memoryFlag) Set(text string) error {
	size, err := humanize.ParseBytes(text)
	if err != nil || size < 16<<20 || size > 1<<40 {
		return errors.New("write a size such as 2GiB, from 16MiB to 1TiB")
	}
	*f.bytes = int(size)
	return nil
}

// periodFlag is a duration above zero that has a default.
type periodFlag struct{ period *time.Duration }

func (f periodFlag) Set(text string) (err error) {
	if *f.period, err = period.Parse(text); err != nil || *f.period <= 0 {
		return errors.New("write a duration such as 30m, 12h or 7d")
	}
	return nil
}

func (f periodFlag) String() string {
	if f.period == nil {
		return ""
	}
	return f.period.String()
}

func (periodFlag) Type() string { return "duration" }

// countFlag is a number from one up.
type countFlag struct{ count *int }

func (f countFlag) Set(text string) (err error) {
	if *f.count, err = strconv.Atoi(text); err != nil || *f.count < 1 {
		return errors.New("write a whole number from 1 up")
	}
	return nil
}

func (f countFlag) String() string {
	if f.count == nil {
		return ""
	}
	return strconv.Itoa(*f.count)
}

func (countFlag) Type() string { return "number" }

// spaceFlag is a size on a disk.
type spaceFlag struct{ sizeFlag }

func (f spaceFlag) Set(text string) error {
	size, err := humanize.ParseBytes(text)
	if err != nil || size < 1<<20 || size > 1<<50 {
		return errors.New("write a size such as 10GiB, from 1MiB up")
	}
	*f.bytes = int(size)
	return nil
}
