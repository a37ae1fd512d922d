package console

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"
)

const (
	sessionCookie = "session"
	noticeCookie  = "notice"
)

// cookies are out of reach of scripts, and of other sites' forms. Under HTTPS they are also bound to the host.
type cookies struct {
	prefix string
	secure bool
}

func newCookies(publicURL string) cookies {
	if strings.HasPrefix(publicURL, "https:") {
		return cookies{"__Host-sallyport_", true}
	}
	// Browsers do not tell ports apart, and several deployments may share one machine.
	sum := sha256.Sum256([]byte(publicURL))
	return cookies{prefix: fmt.Sprintf("sallyport_%x_", sum[:3])}
}

// set removes the cookie if its lifetime is negative.
func (c cookies) set(w http.ResponseWriter, name, value string, lifetime time.Duration) {
	http.SetCookie(w, &http.Cookie{
		Name: c.prefix + name, Value: url.QueryEscape(value), Path: "/", MaxAge: int(lifetime.Seconds()),
		HttpOnly: true, Secure: c.secure, SameSite: http.SameSiteLaxMode,
	})
}

func (c cookies) get(r *http.Request, name string) string {
	cookie, err := r.Cookie(c.prefix + name)
	if err != nil {
		return ""
	}
	value, _ := url.QueryUnescape(cookie.Value) // a damaged one is empty
	return value
}

// setBytes is set for what is no text.
func (c cookies) setBytes(w http.ResponseWriter, name string, value []byte, lifetime time.Duration) {
	c.set(w, name, base64.RawURLEncoding.EncodeToString(value), lifetime)
}

func (c cookies) getBytes(r *http.Request, name string) []byte {
	value, _ := base64.RawURLEncoding.DecodeString(c.get(r, name)) // a damaged one does not open
	return value
}
