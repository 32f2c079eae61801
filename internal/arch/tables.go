package arch

import (
	"slices"

	"ninferkit/format/quant"
)

// The order of rows and groups in these tables is part of the format: it decides
// how objects are numbered and where they lie.

func textTable(m *Model) table {
	V, H := m.Text.Vocab, m.Text.Hidden
	return table{rows: []row{
		{"token_embedding", dims(V, H), from(m.textPrefix + "embed_tokens.weight"), ""},
		{"output_head", dims(V, H), m.head(), "~final_hidden " + m.draftInputs()},
		{"final_norm", dims(H), from(m.textPrefix + "norm.weight"), ""},
	}}
}

func proposalTable(m *Model) table {
	n, H := m.Proposal.Rows, m.Text.Hidden
	head := m.head()
	head.Shortlist = m.Proposal.Indexed
	rows := []row{{"head", dims(n, H), head, m.draftInputs()}}
	if m.Proposal.Indexed {
		rows = append(rows, row{"token_ids", dims(n), from("").as(quant.Int32), ""})
	}
	return table{rows: rows}
}

func (m *Model) head() origin {
	if m.Text.Tied {
		return from(m.textPrefix+"embed_tokens.weight", m.Text.Vocab, m.Text.Hidden)
	}
	return from("lm_head.weight", m.Text.Vocab, m.Text.Hidden)
}

// draftInputs lists the hidden states from which drafters take logits.
func (m *Model) draftInputs() (inputs string) {
	if m.MTP {
		inputs = "mtp/final_hidden"
	}
	for _, d := range m.Drafters() {
		inputs += " " + d.Component + "/final_hidden"
	}
	return inputs
}

func blockTable(t *Text, mixer, ffn table) table {
	return table{
		rows: slices.Concat(
			[]row{{"input_norm", dims(t.Hidden), from("input_layernorm.weight"), ""}},
			mixer.rows,
			[]row{{"post_attention_norm", dims(t.Hidden), from("post_attention_layernorm.weight"), ""}},
			ffn.rows,
		),
		groups: slices.Concat(mixer.groups, ffn.groups),
	}
}

func attentionTable(t *Text) table {
	a := t.Attention
	H, D, Q, K := t.Hidden, a.HeadDim, a.Heads*a.HeadDim, a.KVHeads*a.HeadDim
	const query, key, gate, value = "attention/query", "attention/key", "attention/gate", "attention/value"
	if !a.Gated {
		return table{
			rows: []row{
				{query, dims(Q, H), from("self_attn.q_proj.weight"), "~mixer_input"},
				{key, dims(K, H), from("self_attn.k_proj.weight"), "~mixer_input"},
				{value, dims(K, H), from("self_attn.v_proj.weight"), "~mixer_input"},
				{"attention/output", dims(H, Q), from("self_attn.o_proj.weight"), "~attention_output"},
			},
			groups: [][]string{{query, key, value}, {query, key}},
		}
	}
	queryGate := from("self_attn.q_proj.weight", 2*Q, H) // each head's query, then its gate
	return table{
		rows: []row{
			{query, dims(Q, H), queryGate.every(2*D, a.Heads, 0, D), "~mixer_input"},
			{gate, dims(Q, H), queryGate.every(2*D, a.Heads, D, 2*D), "~mixer_input"},
			{key, dims(K, H), from("self_attn.k_proj.weight"), "~mixer_input"},
			{value, dims(K, H), from("self_attn.v_proj.weight"), "~mixer_input"},
			{"attention/query_norm", dims(D), from("self_attn.q_norm.weight"), ""},
			{"attention/key_norm", dims(D), from("self_attn.k_norm.weight"), ""},
			{"attention/output", dims(H, Q), from("self_attn.o_proj.weight"), "~attention/gated_output"},
		},
		groups: [][]string{{query, key, gate, value}, {query, key}, {gate, value}},
	}
}

func gdnTable(t *Text) table {
	g := t.GDN
	H, N, K, V, W := t.Hidden, g.ValueHeads, g.KeyHeads*g.KeyDim, g.ValueHeads*g.ValueDim, g.ConvTaps
	C := 2*K + V
	const query, key, value, z = "gdn/query", "gdn/key", "gdn/value", "gdn/z"
	qkv := from("linear_attn.in_proj_qkv.weight", C, H)
	return table{
		rows: []row{
			{"gdn/a_log", dims(N), from("linear_attn.A_log").as(quant.FP32), ""},
			{"gdn/dt_bias", dims(N), from("linear_attn.dt_bias").as(quant.FP32), ""},
			{"gdn/convolution", dims(W, C), from("linear_attn.conv1d.weight", C, 1, W).transposed(), ""},
			{"gdn/a_projection", dims(N, H), from("linear_attn.in_proj_a.weight"), "~mixer_input"},
			{"gdn/b_projection", dims(N, H), from("linear_attn.in_proj_b.weight"), "~mixer_input"},
			{query, dims(K, H), qkv.rows(0, K), "~mixer_input"},
			{key, dims(K, H), qkv.rows(K, 2*K), "~mixer_input"},
			{value, dims(V, H), qkv.rows(2*K, C), "~mixer_input"},
			{z, dims(V, H), from("linear_attn.in_proj_z.weight"), "~mixer_input"},
			{"gdn/norm", dims(g.ValueDim), from("linear_attn.norm.weight"), ""},
			{"gdn/output", dims(H, V), from("linear_attn.out_proj.weight"), "~gdn/gated_output"},
		},
		groups: [][]string{{query, key, value, z}, {query, key}, {value, z}, {"gdn/a_projection", "gdn/b_projection"}},
	}
}

func mlpTable(t *Text) table {
	H, I := t.Hidden, t.Intermediate
	return table{
		rows: []row{
			{"mlp/gate", dims(I, H), from("mlp.gate_proj.weight"), "~ffn_input"},
			{"mlp/up", dims(I, H), from("mlp.up_proj.weight"), "~ffn_input"},
			{"mlp/down", dims(H, I), from("mlp.down_proj.weight"), "~mlp/product"},
		},
		groups: [][]string{{"mlp/gate", "mlp/up"}},
	}
}

func mtpTable(t *Text) table {
	H := t.Hidden
	return table{rows: []row{
		{"input_projection", dims(H, 2*H), from("fc.weight"), "~stem_input"},
		{"embedding_norm", dims(H), from("pre_fc_norm_embedding.weight"), ""},
		{"hidden_norm", dims(H), from("pre_fc_norm_hidden.weight"), ""},
		{"final_norm", dims(H), from("norm.weight"), ""},
	}}
}

func visionTable(v *Vision) table {
	U, T, P := v.Hidden, v.TemporalPatch, v.Patch
	return table{rows: []row{
		{"patch_embedding", dims(U, 3*T*P*P), from("patch_embed.proj.weight", U, 3, T, P, P), "~patch_input"},
		{"patch_embedding_bias", dims(U), from("patch_embed.proj.bias"), ""},
		{"position_embedding", dims(v.Positions, U), from("pos_embed.weight"), ""},
	}}
}

func visionLayerTable(v *Vision) table {
	U, J := v.Hidden, v.Intermediate
	qkv, bias := from("attn.qkv.weight", 3*U, U), from("attn.qkv.bias", 3*U)
	return table{
		rows: []row{
			{"norm1_weight", dims(U), from("norm1.weight"), ""},
			{"norm1_bias", dims(U), from("norm1.bias"), ""},
			{"norm2_weight", dims(U), from("norm2.weight"), ""},
			{"norm2_bias", dims(U), from("norm2.bias"), ""},
			{"attention/query", dims(U, U), qkv.rows(0, U), "~attention_input"},
			{"attention/query_bias", dims(U), bias.rows(0, U), ""},
			{"attention/key", dims(U, U), qkv.rows(U, 2*U), "~attention_input"},
			{"attention/key_bias", dims(U), bias.rows(U, 2*U), ""},
			{"attention/value", dims(U, U), qkv.rows(2*U, 3*U), "~attention_input"},
			{"attention/value_bias", dims(U), bias.rows(2*U, 3*U), ""},
			{"attention/output", dims(U, U), from("attn.proj.weight"), "~attention_output"},
			{"attention/output_bias", dims(U), from("attn.proj.bias"), ""},
			{"mlp/fc1", dims(J, U), from("mlp.linear_fc1.weight"), "~mlp_input"},
			{"mlp/fc1_bias", dims(J), from("mlp.linear_fc1.bias"), ""},
			{"mlp/fc2", dims(U, J), from("mlp.linear_fc2.weight"), "~mlp_activation"},
			{"mlp/fc2_bias", dims(U), from("mlp.linear_fc2.bias"), ""},
		},
		groups: [][]string{
			{"attention/query", "attention/key", "attention/value"},
			{"attention/query_bias", "attention/key_bias", "attention/value_bias"},
		},
	}
}

func mergerTable(v *Vision, t *Text) table {
	U, Y, H := v.Hidden, v.Hidden*v.Merge*v.Merge, t.Hidden
	return table{rows: []row{
		{"norm_weight", dims(U), from("norm.weight"), ""},
		{"norm_bias", dims(U), from("norm.bias"), ""},
		{"fc1", dims(Y, Y), from("linear_fc1.weight"), "~input"},
		{"fc1_bias", dims(Y), from("linear_fc1.bias"), ""},
		{"fc2", dims(H, Y), from("linear_fc2.weight"), "~activation"},
		{"fc2_bias", dims(H), from("linear_fc2.bias"), ""},
	}}
}
