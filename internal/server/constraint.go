package server

import (
	"cmp"
	"encoding/json"
	"errors"
	"slices"

	"ninferkit/internal/grammar"
	"ninferkit/internal/ordered"
	"ninferkit/runtime/engine"
)

// spec returns what a request is promised about its answer.
func (r *Request) spec() grammar.Spec {
	spec := grammar.Spec{MustCall: r.Choice.Required, OneCall: r.Choice.Single}
	if r.Format != nil {
		spec.Schema = parsed(r.Format.Schema)
	}
	for _, tool := range r.Tools {
		if r.Choice.Name == "" || r.Choice.Name == tool.Name {
			spec.Tools = append(spec.Tools, grammar.Tool{Name: tool.Name, Parameters: parsed(tool.Parameters), Strict: tool.Strict})
		}
	}
	return spec
}

// parsed takes a schema that was written from parsed JSON. An absent one gives nil.
func parsed(schema json.RawMessage) any {
	value, _ := ordered.Parse(schema)
	return value
}

// constraint returns what holds an answer to its spec and its thinking to its budget, or nil.
func (m *Model) constraint(r *Request, thinking bool, maxTokens int) (constraint engine.Constraint, err error) {
	if spec := r.spec(); spec.Constrains() {
		if r.Chat.Continue {
			return nil, Invalid("messages", "cannot end with a message to continue when the answer is held to a schema or to rules for its calls")
		}
		compiled, err := m.grammars.Compile(spec)
		if err != nil {
			return nil, r.blameSchema(err)
		}
		constraint = compiled.Start(thinking)
	}
	limit := cmp.Or(r.ThinkingBudget, m.defaults.ThinkingBudget)
	if !thinking || limit == nil || maxTokens <= *limit {
		return constraint, nil
	}
	budget := m.codec.NewBudget(*limit, constraint)
	if needed := *limit + budget.Forced() + 1; maxTokens < needed {
		return nil, Refused("max_tokens", "thinking_budget_capacity_insufficient",
			"a thinking budget of %d needs an output limit of at least %d, to close the reasoning and answer; the limit is %d", *limit, needed, maxTokens)
	}
	return budget, nil
}

// blameSchema names the field whose schema cannot be enforced.
func (r *Request) blameSchema(err error) error {
	fault, ok := errors.AsType[*grammar.Error](err)
	if !ok {
		return err
	}
	param := "tools"
	if i := slices.IndexFunc(r.Tools, func(tool Tool) bool { return tool.Name == fault.Tool }); i >= 0 {
		param = r.Tools[i].Param
	} else if r.Format != nil {
		param = r.Format.Param
	}
	return Refused(param, "schema_not_supported", "%s: %v", param, fault)
}
