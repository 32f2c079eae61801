package monitor

import (
	"crypto/sha256"
	_ "embed" // for the page's files
	"encoding/base64"
	"io"
	"net/http"
	"strings"
)

var (
	//go:embed page/index.html
	markup string
	//go:embed page/style.css
	style string
	//go:embed page/stats.js
	statsScript string
	//go:embed page/chat.js
	chatScript string
)

// newPage joins the files into one document. Its policy lets only that very
// script and style run, and lets no string become markup.
func newPage() http.HandlerFunc {
	// A browser hashes the text with its line ends normalized, whatever the checkout has.
	unix := strings.NewReplacer("\r\n", "\n")
	script, style := unix.Replace(statsScript+chatScript), unix.Replace(style)
	document := strings.NewReplacer("/*style*/", style, "/*script*/", script).Replace(markup)
	policy := "default-src 'none'; script-src " + hashSource(script) + "; style-src " + hashSource(style) +
		"; connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'" +
		"; require-trusted-types-for 'script'; trusted-types 'none'"
	return func(w http.ResponseWriter, _ *http.Request) {
		header := w.Header()
		header.Set("Content-Type", "text/html; charset=utf-8")
		header.Set("Content-Security-Policy", policy)
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Cache-Control", "no-cache")
		_, _ = io.WriteString(w, document) // it fails only if the client has gone
	}
}

func hashSource(text string) string {
	sum := sha256.Sum256([]byte(text))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}
