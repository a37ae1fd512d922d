package deployment

import (
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/sallyport-mcp/sallyport/pkg/telemetry"
	"github.com/sallyport-mcp/sallyport/services/ca"
)

// soon is when a certificate that is renewed daily has been missed for long enough to say so.
const soon = 7 * 24 * time.Hour

// certificateEnd reads a certificate with its key, which may be in the same file.
func certificateEnd(certificate, key string) (time.Time, error) {
	pair, err := tls.LoadX509KeyPair(certificate, key)
	if err != nil {
		return time.Time{}, fmt.Errorf("reading %s: %w", certificate, err)
	}
	return pair.Leaf.NotAfter, nil
}

// watchCertificate makes a metric of when a certificate ends, under the name "service" or "public".
func watchCertificate(name, certificate, key string) {
	const help = "When the certificate ends, in seconds since 1970."
	telemetry.Gauge("sallyport_"+name+"_certificate_end_seconds", help, func(context.Context) (int64, error) {
		end, err := certificateEnd(certificate, key)
		return end.Unix(), err
	})
}

// checkCertificates is for the services that provision has given a login. up makes the others' anew at each start.
func checkCertificates(data string) (string, error) {
	if _, err := os.Stat(filepath.Join(data, "services", "audit", loginFile)); err != nil {
		return "up makes them at each start", nil //nolint:nilerr // nothing was provisioned
	}
	files, _ := filepath.Glob(filepath.Join(data, "services", "*", identityFile)) // a bad pattern finds none
	for _, file := range files {
		end, err := certificateEnd(file, file)
		if err == nil && time.Until(end) < soon {
			err = fmt.Errorf("%s ends at %s", file, end.Format(time.RFC3339))
		}
		if err != nil {
			return "", fmt.Errorf("%w; renew them with: sallyport provision --data %s", err, data)
		}
	}
	return "each lasts over a week more", nil
}

// renewCertificates goes by the gateway's certificate and the date, since a timer stands still while the machine sleeps.
func (u *up) renewCertificates(issue func() error) {
	file := u.identityFile("gateway")
	u.background(func(ctx context.Context) {
		for {
			select {
			case <-ctx.Done():
				return
			case <-time.After(10 * time.Second):
			}
			if end, err := certificateEnd(file, file); err == nil && time.Until(end) > ca.ServiceLifetime-24*time.Hour {
				continue
			}
			if err := issue(); err != nil {
				slog.ErrorContext(ctx, "renewing the service certificates failed", "error", err)
			}
		}
	})
}
