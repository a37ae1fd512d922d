package gateway

import (
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

// door turns away what a web page could make a browser send: a request from another origin,
// and one under a name that somebody has pointed at this address (DNS rebinding).
func door(hosts []string, next http.Handler) http.Handler {
	return underOwnHost(hosts, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for _, header := range r.Header.Values("Origin") {
			if origin, err := url.Parse(header); err != nil || !strings.EqualFold(origin.Host, r.Host) {
				http.Error(w, "requests from another Origin are refused", http.StatusForbidden)
				return
			}
		}
		next.ServeHTTP(w, r)
	}))
}

// underOwnHost is the door for what any web page may ask.
func underOwnHost(hosts []string, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !ownHost(r, hosts) {
			http.Error(w, "Sallyport is not served under that Host; the operator can name it with --public-url", http.StatusForbidden)
			return
		}
		w.Header().Set("X-Content-Type-Options", "nosniff")
		next.ServeHTTP(w, r)
	})
}

func ownHost(r *http.Request, hosts []string) bool {
	name := strings.ToLower((&url.URL{Host: r.Host}).Hostname())
	if name == "localhost" || slices.Contains(hosts, name) {
		return true
	}
	addr, err := netip.ParseAddr(name)
	local, _ := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
	return err == nil && (addr.IsLoopback() || local != nil && local.AddrPort().Addr().Unmap() == addr)
}
