package chat

import (
	"slices"

	"ninferkit/internal/ordered"
)

const (
	kwargsParam = "chat_template_kwargs"

	enableThinking   = "enable_thinking"
	preserveThinking = "preserve_thinking"
	reasoningEffort  = "reasoning_effort"
)

// templateEfforts maps each effort to the nearest that the templates know.
var templateEfforts = map[string]string{
	"none":    "none",
	"minimal": "low",
	"low":     "low",
	"medium":  "medium",
	"high":    "xhigh",
	"xhigh":   "xhigh",
	"max":     "xhigh",
}

var conversationVariables = []string{"messages", "tools", "add_generation_prompt", "continue_final_message"}

// options returns the request's template variables, other than the conversation.
// An option that nobody has given stays undefined.
func (c *Codec) options(r *Request) (ordered.Object, error) {
	options, err := c.kwargs(r)
	if err != nil {
		return nil, err
	}
	if err := mergeOption(&options, enableThinking, "true or false", r.EnableThinking); err != nil {
		return nil, err
	}
	if err := mergeOption(&options, preserveThinking, "true or false", r.PreserveThinking); err != nil {
		return nil, err
	}
	if err := applyEffort(&options, r.ReasoningEffort); err != nil {
		return nil, err
	}
	if _, given := options.Get(enableThinking); !given && r.Defaults.NoThinking {
		options.Set(enableThinking, false)
	}
	if _, given := options.Get(preserveThinking); !given && r.Defaults.PreserveThinking {
		options.Set(preserveThinking, true)
	}
	return options, nil
}

func (c *Codec) kwargs(r *Request) (ordered.Object, error) {
	kwargs, err := parseObject(r.Kwargs)
	if err != nil {
		return nil, refuse(codeInvalidOption, kwargsParam, "%s: %v", kwargsParam, err)
	}
	for _, m := range kwargs {
		if _, names := c.tokenNames.Get(m.Key); names || slices.Contains(conversationVariables, m.Key) {
			return nil, refuse(codeInvalidOption, kwargsParam, "%s cannot set %q, which the server gives the template", kwargsParam, m.Key)
		}
	}
	return slices.DeleteFunc(kwargs, func(m ordered.Member) bool {
		return m.Value == nil && (m.Key == enableThinking || m.Key == preserveThinking || m.Key == reasoningEffort)
	}), nil
}

// mergeOption checks the kwarg of this name and adds the typed field, if given.
func mergeOption[T comparable](options *ordered.Object, name, kind string, field *T) error {
	if value, given := options.Get(name); given {
		kwarg, ok := value.(T)
		if !ok {
			return refuse(codeInvalidOption, kwargsParam, "%s.%s must be %s", kwargsParam, name, kind)
		}
		if field != nil && *field != kwarg {
			return refuse(codeConflictingOption, name, "%s is %v but %s.%s is %v; give only one", name, *field, kwargsParam, name, kwarg)
		}
	}
	if field != nil {
		options.Set(name, *field)
	}
	return nil
}

// applyEffort merges the effort like any option, and lets it switch thinking.
func applyEffort(options *ordered.Object, field string) error {
	typed := &field
	if field == "" {
		typed = nil
	}
	if err := mergeOption(options, reasoningEffort, "a string", typed); err != nil {
		return err
	}
	value, _ := options.Get(reasoningEffort)
	effort, given := value.(string)
	if !given {
		return nil
	}
	mapped, known := templateEfforts[effort]
	if !known {
		return refuse(codeInvalidOption, reasoningEffort, "%s must be none, minimal, low, medium, high, xhigh or max, not %q", reasoningEffort, effort)
	}
	thinks := effort != "none"
	if enabled, given := options.Get(enableThinking); given && enabled != thinks {
		return refuse(codeConflictingOption, reasoningEffort, "%s %q contradicts %s %v; give only one", reasoningEffort, effort, enableThinking, enabled)
	}
	options.Set(reasoningEffort, mapped)
	options.Set(enableThinking, thinks)
	return nil
}
