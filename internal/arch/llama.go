package arch

import "ninferkit/internal/ordered"

const llamaArchitecture = "LlamaForCausalLM"

// readLlama reads the plain transformer: every layer attends, whole heads
// rotate, and there are no gates, head norms or biases.
func readLlama(m *Model, s section) {
	t := &m.Text
	t.Intermediate = s.count("intermediate_size", maxWidth)
	if m.MTP {
		s.fail("architectures", "names %s, which has no MTP head; leave mtp out of the components", llamaArchitecture)
	}
	for i := range t.Layers {
		t.Layers[i] = FullAttention
	}
	rope := s.rope()
	rope.fixed("partial_rotary_factor", "1")
	s.fixed("partial_rotary_factor", "1")
	s.fixed("rope_interleaved", "false")
	s.fixed("mlp_bias", "false")

	a := &t.Attention
	a.Heads = s.count("num_attention_heads", maxHeads)
	a.KVHeads = s.countOr("num_key_value_heads", maxHeads, a.Heads)
	a.HeadDim = s.countOr("head_dim", maxHeadDim, t.Hidden/a.Heads)
	a.Theta = ropeReal(rope, s, "rope_theta", 1e4)
	a.RotaryDim = a.HeadDim
	a.Sections = [3]int{a.RotaryDim / 2, 0, 0}
	a.checkHeads(s)
	s.require(a.HeadDim > 0 && a.HeadDim <= maxHeadDim && a.HeadDim%2 == 0, "head_dim",
		"(by default hidden_size / num_attention_heads) must be an even number from 2 to %d, not %d", maxHeadDim, a.HeadDim)
}

func llamaConfig(m *Model) ordered.Object {
	t := &m.Text
	config := append(t.commonConfig(llamaArchitecture, "llama"), t.Attention.config(nil)...)
	return append(config, ordered.Member{Key: "intermediate_size", Value: t.Intermediate})
}
