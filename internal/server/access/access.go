// Package access decides who may call the server: by an API key, and for pages
// of other origins by CORS.
package access

import (
	"crypto/sha256"
	"crypto/subtle"
	"net/http"
	"slices"
	"strings"

	"ninferkit/internal/server"
)

var errKey = &server.Error{
	Status: http.StatusUnauthorized, Code: "invalid_api_key",
	Message: `the API key is missing or wrong; send it as "Authorization: Bearer KEY" or as "x-api-key: KEY"`,
}

// RequireKey lets only requests with the key reach the server. OPTIONS needs
// none, nor does reading one of the public paths.
func RequireKey(core *server.Server, key string, public ...string) http.Handler {
	// Digests have one length, so the time taken tells nothing of the key's.
	want := sha256.Sum256([]byte(key))
	matches := func(given string) bool {
		got := sha256.Sum256([]byte(given))
		return subtle.ConstantTimeCompare(got[:], want[:]) == 1
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		reads := r.Method == http.MethodGet || r.Method == http.MethodHead
		open := r.Method == http.MethodOptions || reads && slices.Contains(public, r.URL.Path)
		if open || matches(bearer(r)) || matches(r.Header.Get("X-Api-Key")) {
			core.ServeHTTP(w, r)
			return
		}
		w.Header().Set("WWW-Authenticate", "Bearer")
		core.WriteError(w, r, errKey)
	})
}

func bearer(r *http.Request) string {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return ""
	}
	return strings.TrimSpace(token)
}

const allowedHeaders = "Authorization, Content-Type, X-API-Key, anthropic-version, anthropic-beta, anthropic-user-profile-id"

// AllowAnyOrigin lets scripts on any site call next, and answers their preflights.
func AllowAnyOrigin(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Access-Control-Allow-Origin", "*")
		header.Set("Access-Control-Expose-Headers", "x-request-id, request-id")
		if r.Method != http.MethodOptions {
			next.ServeHTTP(w, r)
			return
		}
		// The official SDKs send headers of their own, which change between releases.
		allowed := append([]string{allowedHeaders}, r.Header.Values("Access-Control-Request-Headers")...)
		header.Set("Access-Control-Allow-Headers", strings.Join(allowed, ", "))
		header.Set("Access-Control-Allow-Methods", "GET, POST, DELETE, OPTIONS")
		header.Set("Vary", "Access-Control-Request-Headers")
		w.WriteHeader(http.StatusNoContent)
	})
}
