package pipeline

import (
	"slices"
	"testing"

	"ninferkit/internal/fixture"
)

func TestAReferenceNeedsOnlyTheModelsConfig(t *testing.T) {
	options := tiny(t, "qwen3_8_27b_a8", "text", "mtp")
	_, want := convert(t, options)
	reference := referenceArtifact(t, func(_ *testing.T, o *Options) { o.MaxFileBytes = 400000 })
	options = tiny(t, "qwen3_8_27b_a8", "text", "mtp")
	options.Model = (&variant{files: map[string]string{"config.json": newVariant(t).files["config.json"]}}).save(t)
	options.Sources = map[string]string{"reference": reference}
	if _, got := convert(t, options); got.ID() != want.ID() {
		t.Error("the artifact differs from the one made of the checkpoint")
	}
}

func TestAProposalIsGatheredFromTheReferencesHead(t *testing.T) {
	options := tiny(t, "qwen3_8_27b_a8", "text", "mtp")
	withProposal(t, &options)
	options.Sources = map[string]string{"reference": referenceArtifact(t)}
	options.Override = writeTemp(t, "o.yaml", "{version: 1, rules: [{match: proposal/head, format: fp32}]}")
	_, file := convert(t, options)
	head, rows := must(file.Values("text/output_head")), must(file.Values("proposal/head"))
	for i, id := range must(file.Values("proposal/token_ids")) {
		if !slices.Equal(rows[128*i:][:128], head[128*int(id):][:128]) {
			t.Fatalf("row %d is not that of token %v", i, id)
		}
	}
}

func TestAnyArtifactGivesItsValues(t *testing.T) {
	edited := tiny(t, "qwen3_8_27b", "text", "mtp")
	withProposal(t, &edited)
	edited.Override = fixture.Path(t, "plans", "edits.yaml")
	_, want := convert(t, edited)
	options := tiny(t, "bf16", "text", "mtp")
	options.Sources = map[string]string{"old": edited.Out}
	options.Override = writeTemp(t, "o.yaml", "{version: 1, rules: [{match: '*', source: old, format: fp32}]}")
	_, got := convert(t, options)
	for _, b := range got.Directory().Bindings {
		if !slices.Equal(must(got.Values(b.Name)), must(want.Values(b.Name))) {
			t.Errorf("%s has other values", b.Name)
		}
	}
}

func TestNVFP4CanBeDecodedOrImportedInPart(t *testing.T) {
	const value = "text/layers/0/gdn/value" // rows 512 to 1024 of its tensor
	var values [][]float32
	for _, rule := range []string{"format: nvfp4", "format: fp32", "format: nvfp4}, {match: " + value + ", rows: [128, 256], format: fp32"} {
		options := tiny(t, "bf16")
		options.Sources = map[string]string{"q": fixture.Path(t, "models", "tiny-dense-nvfp4")}
		options.Override = writeTemp(t, "o.yaml", "{version: 1, rules: [{match: "+value+", source: q, "+rule+"}]}")
		_, file := convert(t, options)
		if values = append(values, must(file.Values(value))); !slices.Equal(values[0], values[len(values)-1]) {
			t.Errorf("%s gives other values", rule)
		}
	}
}

func TestRefusesBadImports(t *testing.T) {
	const up = layer1 + "mlp.up_proj."
	reference := referenceArtifact(t, withProposal)
	quantized := func(change func(*variant)) map[string]string {
		v := variantOf(t, "tiny-dense-nvfp4")
		change(v)
		return map[string]string{"quantized": v.save(t)}
	}
	tests := []struct {
		name, recipe string
		sources      map[string]string
		change       func(*Options)
		want         string
	}{
		{"a reference in other formats", "qwen3_6_27b_a8_mtp_q4q5", map[string]string{"reference": reference}, nil,
			"imports text/token_embedding as q6_g64_fp16, but " + reference + " has it as q8_g32_fp16"},
		{"a reference without the component", "qwen3_8_27b_a8", map[string]string{"reference": reference},
			func(o *Options) { o.Components = []string{"text", "vision"} }, "has no component vision"},
		{"a second proposal head", "qwen3_8_27b_a8", map[string]string{"reference": reference}, func(o *Options) { withProposal(t, o) }, "drop --proposal"},
		{"a checkpoint as the reference", "qwen3_8_27b_a8", map[string]string{"reference": t.TempDir()}, nil, "must be a .ninfer artifact"},
		{"nothing to import", "qwen3_6_27b_nvfp4", map[string]string{"quantized": fixture.Path(t, "models", "tiny-dense")}, nil, "has it unquantized"},
		{"no divisor", "qwen3_6_27b_nvfp4", quantized(func(v *variant) { v.dropTensors(up + "weight_global") }), nil, `weight_global_scale" is missing`},
		{"a zero divisor", "qwen3_6_27b_nvfp4", quantized(func(v *variant) { clear(v.tensors[up+"input_global_scale"].data) }), nil, "finite and above 0"},
		{"a negative scale", "qwen3_6_27b_nvfp4", quantized(func(v *variant) { v.tensors[up+"weight_scale"].data[200*8] = 0x81 }), nil, "row 200: scale word 0x81"},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			options := tiny(t, tt.recipe)
			if options.Sources = tt.sources; tt.change != nil {
				tt.change(&options)
			}
			wantRefusal(t, options, tt.want)
		})
	}
}

func TestWeightsIncludeAnAdoptedProposal(t *testing.T) {
	options := tiny(t, "qwen3_8_27b_a8", "text", "mtp")
	options.Sources = map[string]string{"reference": referenceArtifact(t, withProposal)}
	_, file := convert(t, options)
	want := must(file.Values("proposal/head"))
	weights, err := OpenWeights(t.Context(), options, make([]int32, len(want)/128))
	if err != nil {
		t.Fatal(err)
	}
	defer weights.Close()
	got := make([]float32, len(want))
	if err := weights.ReadValues("proposal/head", 0, got); err != nil || !slices.Equal(got, want) {
		t.Errorf("the head is not the one that was copied: %v", err)
	}
}
