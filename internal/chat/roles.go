package chat

import "ninferkit/internal/ordered"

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
	adapted := make([]Message, 0, len(messages))
	for _, m := range messages {
		if m.Role == Developer && !c.takesDeveloper {
			m.Role = System
		}
		if m.Role == System && len(adapted) > 0 && !c.takesLateSystem {
			if first := &adapted[0]; len(adapted) == 1 && first.Role == System && m.Media == nil {
				first.Content += "\n\n" + m.Content
				continue
			}
			m.Role = User
		}
		adapted = append(adapted, m)
	}
	return adapted
}
