package arch

import (
	"fmt"

	"ninferkit/internal/ordered"
)

// MoE is the geometry of a mixture of experts, which takes the place of every MLP.
type MoE struct {
	Experts     int
	Chosen      int // experts that each token is routed to
	Width       int // of each expert
	SharedWidth int // of the expert that every token passes through
}

// IsMoE reports whether the model is a mixture of experts.
func (t *Text) IsMoE() bool { return t.MoE.Experts > 0 }

func readMoE(s section, layers int) MoE {
	e := MoE{ // an MTP head is one more layer
		Experts:     s.count("num_experts", maxExperts/(layers+1)),
		Chosen:      s.count("num_experts_per_tok", maxExperts),
		Width:       s.count("moe_intermediate_size", maxWidth/16),
		SharedWidth: s.count("shared_expert_intermediate_size", maxWidth),
	}
	s.require(e.Chosen <= e.Experts, "num_experts_per_tok", "(%d) must be at most num_experts (%d)", e.Chosen, e.Experts)
	// NInfer ignores these two, and would run such a model as if it were another.
	s.fixed("norm_topk_prob", "true")
	if s.has("mlp_only_layers") {
		s.fixed("mlp_only_layers", "[]")
	}
	return e
}

func (e MoE) config() ordered.Object {
	return ordered.Object{
		{Key: "num_experts", Value: e.Experts},
		{Key: "num_experts_per_tok", Value: e.Chosen},
		{Key: "moe_intermediate_size", Value: e.Width},
		{Key: "shared_expert_intermediate_size", Value: e.SharedWidth},
	}
}

func moeTable(t *Text) table {
	H, E, M, S := t.Hidden, t.MoE.Experts, t.MoE.Width, t.MoE.SharedWidth
	rows := []row{
		{"moe/router", dims(E, H), from("mlp.gate.weight"), "~ffn_input"},
		{"moe/shared_score", dims(1, H), from("mlp.shared_expert_gate.weight"), "~ffn_input"},
	}
	gateUp, down := from("mlp.experts.gate_up_proj", E, 2*M, H), from("mlp.experts.down_proj", E, H, M)
	var gatesAndUps, downs []string
	for e := range E {
		name, single := fmt.Sprintf("moe/experts/%d/", e), fmt.Sprintf("mlp.experts.%d.", e)
		rows = append(rows,
			row{name + "gate", dims(M, H), gateUp.rows(2*e*M, 2*e*M+M).or(single + "gate_proj.weight"), "~ffn_input"},
			row{name + "up", dims(M, H), gateUp.rows(2*e*M+M, 2*e*M+2*M).or(single + "up_proj.weight"), "~ffn_input"},
			row{name + "down", dims(H, M), down.rows(e*H, e*H+H).or(single + "down_proj.weight"), "~" + name + "product"})
		gatesAndUps, downs = append(gatesAndUps, name+"gate", name+"up"), append(downs, name+"down")
	}
	rows = append(rows,
		row{"moe/shared/gate", dims(S, H), from("mlp.shared_expert.gate_proj.weight"), "~ffn_input"},
		row{"moe/shared/up", dims(S, H), from("mlp.shared_expert.up_proj.weight"), "~ffn_input"},
		row{"moe/shared/down", dims(H, S), from("mlp.shared_expert.down_proj.weight"), "~moe/shared/product"})
	return table{rows, [][]string{{"moe/router", "moe/shared_score"}, gatesAndUps, downs, {"moe/shared/gate", "moe/shared/up"}}}
}
