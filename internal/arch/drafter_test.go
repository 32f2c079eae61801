package arch

import (
	"strings"
	"testing"

	"ninferkit/internal/fixture"

	"github.com/google/go-cmp/cmp"
)

func TestDrafterGeometry(t *testing.T) {
	m := mustModel(t, fixture.Read(t, "configs", "qwen3.6-27b", "config.json"), "text")
	if err := m.AddDrafter(ComponentDFlash2, fixture.Read(t, "configs", "qwen3.8-27b-dflash2", "config.json")); err != nil {
		t.Fatal(err)
	}
	const s = SlidingAttention
	want := &Drafter{
		Component: "dflash2", Intermediate: 17408, MaxPositions: 262144, NormEps: 1e-6,
		Attention: Attention{Heads: 32, KVHeads: 8, HeadDim: 128, RotaryDim: 128, Theta: 1e7, Sections: [3]int{64, 0, 0}, HeadNorm: true},
		Layers:    []LayerKind{s, s, s, s, s}, Window: 2048, TargetLayers: []int{5, 19, 33, 47, 61}, MaskToken: 248070,
		ConvTaps: 2, ConvGroup: 16, SelectorRank: 256, SelectorTopK: 16,
	}
	if diff := cmp.Diff(want, m.DFlash2, cmp.AllowUnexported(Attention{})); diff != "" {
		t.Errorf("geometry (-want +got):\n%s", diff)
	}
}

func TestLayersSlideFromMaxWindowLayers(t *testing.T) {
	m := mustModel(t, tinyConfig(t), "text")
	if err := m.AddDrafter(ComponentDFlash, edit(t, fixture.Read(t, "models", "tiny-moe-dflash", "config.json"), "layer_types=", "max_window_layers=1")); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff([]LayerKind{FullAttention, SlidingAttention, SlidingAttention}, m.DFlash.Layers); diff != "" {
		t.Errorf("layers (-want +got):\n%s", diff)
	}
}

func TestRefusedDrafters(t *testing.T) {
	for change, want := range map[string]string{
		`architectures=["DFlashDraftModel"]`:       "as the source and component dflash",
		`hidden_size=256`:                          "trained for another model",
		`num_target_layers=40`:                     "is 40, and the model has 4",
		`is_causal=true`:                           "it must be false",
		`head_dim=127`:                             "must be even",
		`sliding_window=`:                          "sliding_window is missing",
		`dflash_config.target_layer_ids=[0,0]`:     "distinct layers from 0 to 3",
		`dflash_config.target_layer_ids=[4]`:       "distinct layers from 0 to 3",
		`dflash_config.mask_token_id=2048`:         "from 0 to 2047",
		`dflash_config.conv_group_size=48`:         "must divide hidden_size",
		`dflash_config.final_logit_softcapping=30`: "it must be 0",
	} {
		config := edit(t, fixture.Read(t, "models", "tiny-dense-dflash2", "config.json"), change)
		if err := mustModel(t, tinyConfig(t), "text").AddDrafter(ComponentDFlash2, config); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: error = %v, want %q", change, err, want)
		}
	}
}

func TestRefusedMixtures(t *testing.T) {
	for change, want := range map[string]string{
		`text_config.num_experts_per_tok=9`:  "at most num_experts (8)",
		`text_config.num_experts=1000000000`: "from 1 to 13107",
		`text_config.norm_topk_prob=false`:   "it must be true",
		`text_config.mlp_only_layers=[0]`:    "it must be []",
	} {
		if _, err := FromCheckpoint(edit(t, fixture.Read(t, "models", "tiny-moe", "config.json"), change), everything); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: error = %v, want %q", change, err, want)
		}
	}
}
