package client

import (
	"encoding/base64"
	"encoding/json"
	"net/http"
)

// Attachments are the files that come before a message's text.
type Attachments struct {
	Images, Videos [][]byte
}

// A Conversation is the messages of a request.
type Conversation []Message

// MarshalJSON writes the content of a message with attachments as a list of parts.
func (c Conversation) MarshalJSON() ([]byte, error) {
	messages := make([]any, len(c))
	for i, m := range c {
		messages[i] = m
		if m.Shown != nil {
			parts := append(fileParts("image_url", m.Shown.Images), fileParts("video_url", m.Shown.Videos)...)
			messages[i] = map[string]any{"role": m.Role, "content": append(parts, map[string]any{"type": "text", "text": m.Content})}
		}
	}
	return json.Marshal(messages)
}

func fileParts(kind string, files [][]byte) (parts []map[string]any) {
	for _, data := range files {
		uri := "data:" + http.DetectContentType(data) + ";base64," + base64.StdEncoding.EncodeToString(data)
		parts = append(parts, map[string]any{"type": kind, kind: map[string]string{"url": uri}})
	}
	return parts
}
