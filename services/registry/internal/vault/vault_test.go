package vault_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sallyport-mcp/sallyport/services/registry/internal/vault"
)

func TestOnlyALaggingStandbyIsAskedAgain(t *testing.T) {
	for status, want := range map[int]int32{http.StatusPreconditionFailed: 2, http.StatusServiceUnavailable: 1} {
		var asked atomic.Int32
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			if asked.Add(1) == 1 {
				w.WriteHeader(status)
				return
			}
			_, _ = io.WriteString(w, `{"data":{"data":{"token":"sesame"},"metadata":{"version":1}}}`)
		}))
		t.Cleanup(server.Close)
		t.Setenv("VAULT_ADDR", server.URL)
		t.Setenv("VAULT_TOKEN", "root")
		v, err := vault.Open([]string{"secret:"})
		require.NoError(t, err)

		fields, err := v.Read(t.Context(), "default", "secret", "bank")
		assert.Equal(t, want, asked.Load())
		assert.Equal(t, want == 2, err == nil && string(fields["token"]) == "sesame", err)
	}
}
