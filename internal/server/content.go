package server

import (
	"strings"

	"ninferkit/internal/chat"
)

// Content gathers the text and media of a message.
type Content struct {
	text  strings.Builder
	media []chat.Attachment
}

// AddText appends text.
func (c *Content) AddText(text string) { c.text.WriteString(text) }

// AddMedia appends an image or a video.
func (c *Content) AddMedia(url string, video bool) {
	c.media = append(c.media, chat.Attachment{At: c.text.Len(), Video: video, URL: url})
}

// Read appends a member that must be a string, or a list of parts for addPart to read.
func (c *Content) Read(f *Fields, key string, addPart func(part *Fields)) {
	switch value := f.Value(key).(type) {
	case string:
		c.AddText(value)
	case []any:
		for part := range f.Objects(key) {
			addPart(part)
		}
	default:
		f.Invalid(key, "must be a string or a list of parts")
	}
}

// Message returns what has been gathered.
func (c *Content) Message(role chat.Role) chat.Message {
	return chat.Message{Role: role, Content: c.text.String(), Media: c.media}
}

// RefusePart records that a part's type has no place in a message of this role.
func (f *Fields) RefusePart(role chat.Role) {
	f.Refuse("type", "modality_not_supported", "%.64q is not supported in a message of the %s: "+
		"the model reads text, and images and videos from the user or a tool", f.Text("type"), role)
}
