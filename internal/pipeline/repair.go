package pipeline

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"ninferkit/internal/arch"
	"ninferkit/internal/ordered"
	"ninferkit/internal/tokenizer"
)

// Qwen's two stop tokens.
const (
	endOfTurn = "<|im_end|>"
	endOfText = "<|endoftext|>"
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

var indentedJSON = ordered.Style{Indent: "  ", KeySeparator: ": "}

func (c *conversion) repairf(role, format string, args ...any) {
	action := fmt.Sprintf(format, args...)
	c.repairs = append(c.repairs, Repair{Resource: role, Action: action})
	c.Note(role + ": " + action)
}

// recoverResource looks for a resource that has no file of its own. It returns
// no data if there is none.
func (c *conversion) recoverResource(ctx context.Context, role string) (resource, error) {
	if role == roleGeneration && c.model.Text.Family == arch.Qwen35 {
		c.repairf(role, "the checkpoint has none, so one was made")
		return resource{[]byte("{}"), "generated"}, nil // repairStopTokens fills it
	}
	for _, place := range hidingPlaces[role] {
		text, err := c.base.ReadFile(ctx, place.file)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return resource{}, err
		}
		var members map[string]json.RawMessage
		if err := json.Unmarshal(text, &members); err != nil {
			return resource{}, fmt.Errorf("looking for %s in %s: %w", role, c.base.Path(place.file), err)
		}
		data := []byte(members[place.member])
		if role == roleTemplate {
			data = defaultTemplate(data)
		}
		if len(data) > 0 {
			c.repairf(role, "taken from %s in %s", place.member, place.file)
			return resource{data, c.base.Path(place.file)}, nil
		}
	}
	return resource{}, nil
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

// repairStopTokens makes sure that a Qwen model stops at the end of its turn.
// The engine takes stop tokens from the generation config alone.
func (c *conversion) repairStopTokens(domain *tokenizer.Domain) error {
	if c.model.Text.Family != arch.Qwen35 {
		return nil
	}
	r := c.resources[roleGeneration]
	var config ordered.Object
	if err := config.UnmarshalJSON(r.data); err != nil {
		return fmt.Errorf("%s: %w", r.origin, err)
	}
	value, _ := config.Get("eos_token_id")
	stops, isList := value.([]any)
	if !isList && value != nil {
		stops = []any{value}
	}
	needed := []string{endOfTurn}
	if len(stops) == 0 {
		needed = append(needed, endOfText)
	}
	var added []string
	for _, token := range needed {
		id, known := domain.AddedID(token)
		if number := any(json.Number(fmt.Sprint(id))); known && !slices.Contains(stops, number) {
			stops, added = append(stops, number), append(added, token)
		}
	}
	if len(stops) == 0 {
		return fmt.Errorf("%s has no eos_token_id, and the tokenizer has no %s to stop at; supply --resource %s=PATH", r.origin, endOfTurn, roleGeneration)
	}
	if len(added) == 0 {
		return nil
	}
	config.Set("eos_token_id", stops)
	data, err := indentedJSON.Marshal(config)
	c.resources[roleGeneration] = resource{append(data, '\n'), r.origin}
	c.repairf(roleGeneration, "added %s to the stop tokens", strings.Join(added, " and "))
	return err
}
