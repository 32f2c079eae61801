package server

import (
	"encoding/base64"
	"strings"
)

const sealPrefix = "ninfer.1."

// SealReasoning packs reasoning into an opaque string that a client hands back
// in its next request. It is an encoding and hides nothing.
func SealReasoning(text string) string {
	return sealPrefix + base64.StdEncoding.EncodeToString([]byte(text))
}

// UnsealReasoning undoes [SealReasoning]. Another server's string gives "".
func UnsealReasoning(sealed string) string {
	encoded, ours := strings.CutPrefix(sealed, sealPrefix)
	text, err := base64.StdEncoding.DecodeString(encoded)
	if !ours || err != nil {
		return ""
	}
	return string(text)
}
