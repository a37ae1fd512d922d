package cli

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"os"
	"slices"

	"google.golang.org/protobuf/encoding/protojson"

	auditv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/audit/v1"
	"github.com/sallyport-mcp/sallyport/pkg/rawjson"
	"github.com/sallyport-mcp/sallyport/pkg/textfile"
)

// readSeal returns nothing of a line that is no sealed row. It trusts the line, so it is not for verifying.
func readSeal(line []byte) (tenant string, seal *auditv1.Seal) {
	fields, _ := rawjson.ParseObject(line)
	seal = new(auditv1.Seal)
	_ = protojson.Unmarshal(fields["seal"], seal)
	return fields.String("tenant"), seal
}

// logPart is what the first line of an archive or an export says of it.
type logPart struct {
	name, tenant string
	after        int64
}

func readPart(name string) (part logPart, known bool) {
	// A pipe can be read only once.
	if info, err := os.Stat(name); err != nil || !info.Mode().IsRegular() {
		return part, false
	}
	file, err := os.Open(name)
	if err != nil {
		return part, false
	}
	defer file.Close()
	line, _ := bufio.NewReader(io.LimitReader(textfile.NewReader(file), 1<<20)).ReadBytes('\n')
	tenant, seal := readSeal(line)
	return logPart{name, tenant, cmp.Or(seal.Anchor.GetPosition(), seal.Position-1)}, seal.Position > 0
}

// sortParts puts files in the order of their chain, if each says where it begins. What is wrong with any other is for the verifier to say.
func sortParts(names []string) error {
	var parts []logPart
	for _, name := range names {
		part, known := readPart(name)
		if !known {
			return nil
		}
		parts = append(parts, part)
	}
	slices.SortStableFunc(parts, func(a, b logPart) int { return cmp.Compare(a.after, b.after) })
	for i, part := range parts {
		names[i] = part.name
		if first := parts[0]; part.tenant != first.tenant {
			return fmt.Errorf("%s is of the tenant %q, and %s of %q; verify each tenant's files apart", first.name, first.tenant, part.name, part.tenant)
		}
		if i > 0 && part.after == parts[i-1].after {
			return fmt.Errorf("%s and %s both begin at row %d; leave one out", parts[i-1].name, part.name, part.after+1)
		}
	}
	return nil
}
