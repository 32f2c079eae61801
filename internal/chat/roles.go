package chat

import (
	"slices"
	"strings"

	"ninferkit/internal/ordered"
)

// Agents give instructions in developer turns and in mid-conversation. The
// built-in templates take both, but Qwen's own take one system turn, at the start.

// accepts reports whether the template renders a conversation of these roles.
func (c *Codec) accepts(roles ...Role) bool {
	var messages []any
	for _, role := range roles {
		messages = append(messages, turn(role, "?"))
	}
	_, err := c.render(ordered.Object{{Key: "messages", Value: messages}})
	return err == nil
}

// adaptRoles rewrites the instructions that the template would refuse. Those
// that open the conversation become one system turn, and later ones the user's.
func (c *Codec) adaptRoles(messages []Message) []Message {
	adapted := slices.Clone(messages)
	var opening []string
	for i := range adapted {
		m := &adapted[i]
		if m.Role == Developer && !c.takesDeveloper {
			m.Role = System
		}
		switch {
		case m.Role != System || c.takesLateSystem || m.Media != nil:
		case i == len(opening):
			opening = append(opening, m.Content)
		default:
			m.Role = User
		}
	}
	if opening != nil {
		adapted = adapted[len(opening)-1:]
		adapted[0].Content = strings.Join(opening, "\n\n")
	}
	return adapted
}
