package deployment

import (
	"testing"

	"github.com/sallyport-mcp/sallyport/pkg/leaktest"
)

func TestMain(m *testing.M) { leaktest.Main(m) }
