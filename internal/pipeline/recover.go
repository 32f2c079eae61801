package pipeline

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"

	"ninferkit/internal/arch"
	"ninferkit/internal/checkpoint"
)

// A hidingPlace is a member of a JSON file that can stand in for a resource.
type hidingPlace struct{ file, member string }

// hidingPlaces lists, best first, where the various versions of transformers
// have put a resource instead of in its own file.
var hidingPlaces = map[string][]hidingPlace{
	roleTemplate: {{roleTokenizerConfig, "chat_template"}, {"chat_template.json", "chat_template"}},
	roleImages:   {{"processor_config.json", "image_processor"}},
	roleVideos:   {{"processor_config.json", "video_processor"}},
}

// recoverResource looks for a resource that has no file of its own. It returns
// no data if there is none.
func (c *conversion) recoverResource(ctx context.Context, role string) (resource, error) {
	if role == roleGeneration && c.model.Text.Family == arch.Qwen35 {
		c.repairf(role, "the checkpoint has none, so one was made")
		return resource{data: []byte("{}"), origin: generatedOrigin}, nil // the repair of stop tokens fills it
	}
	for _, place := range hidingPlaces[role] {
		data, err := c.readHidden(ctx, role, place)
		if err != nil {
			return resource{}, err
		}
		if len(data) > 0 {
			c.repairf(role, "taken from %s in %s", place.member, place.file)
			return resource{data: data, origin: c.base.Path(place.file)}, nil
		}
	}
	return resource{}, nil
}

func (c *conversion) readHidden(ctx context.Context, role string, place hidingPlace) ([]byte, error) {
	text, err := c.base.ReadFile(ctx, place.file, checkpoint.MaxTextBytes)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	var members map[string]json.RawMessage
	if err := json.Unmarshal(bytes.TrimPrefix(text, byteOrderMark), &members); err != nil {
		return nil, fmt.Errorf("looking for %s in %s: %w", role, c.base.Path(place.file), err)
	}
	member := members[place.member]
	switch {
	case role == roleTemplate:
		return defaultTemplate(member), nil
	case string(member) == "null":
		return nil, nil
	}
	return member, nil
}

// defaultTemplate returns the text of a chat_template member, which is a string
// or a list of named templates.
func defaultTemplate(member json.RawMessage) []byte {
	var text string
	var named []struct{ Name, Template string }
	if json.Unmarshal(member, &text) != nil && json.Unmarshal(member, &named) == nil {
		for _, entry := range named {
			if entry.Name == "default" {
				text = entry.Template
			}
		}
	}
	return []byte(text)
}

// compareTemplates warns of a template in the checkpoint that is not the one
// taken from it, since either may be the one that the model was trained with.
func (c *conversion) compareTemplates(ctx context.Context) {
	taken, found := c.resources[roleTemplate]
	if _, given := c.Resources[roleTemplate]; given || !found {
		return
	}
	lines := func(text []byte) []byte { return bytes.ReplaceAll(bytes.TrimSpace(text), []byte("\r\n"), []byte("\n")) }
	for _, place := range hidingPlaces[roleTemplate] {
		other, _ := c.readHidden(ctx, roleTemplate, place) // a file that is not used may be broken
		if len(other) > 0 && !bytes.Equal(lines(other), lines(taken.data)) {
			c.notef("%s holds another chat template than %s, whose own is used", c.base.Path(place.file), taken.origin)
		}
	}
}
