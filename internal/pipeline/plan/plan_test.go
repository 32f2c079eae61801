package plan

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"ninferkit/format"
	"ninferkit/internal/arch"
	"ninferkit/internal/fixture"
	"ninferkit/recipes"
)

const llamaConfig = `{"architectures":["LlamaForCausalLM"],"hidden_size":576,"intermediate_size":1536,"vocab_size":512,
"max_position_embeddings":8192,"num_attention_heads":9,"num_hidden_layers":2,"num_key_value_heads":3,"tie_word_embeddings":true}`

// A job is the flags of a conversion.
type job struct {
	config                             []byte
	components, recipe, override, name string
	drafter                            []byte // the config of the last component, if that is a drafter
	proposal                           int
	resources                          []int64 // lengths, in the order of the roles
}

func tiny(t *testing.T, recipe, override string) job {
	return job{
		config: read(t, fixture.Path(t, "models", "tiny-dense", "config.json")), components: "text,vision,mtp", proposal: 1024,
		recipe: recipe, override: override, resources: []int64{1, 2, 3, 4, 5, 6},
	}
}

// with adds a drafter whose config lies in that folder of testdata.
func (j job) with(t testing.TB, component string, folder ...string) job {
	j.components += "," + component
	j.drafter = read(t, fixture.Path(t, append(folder, "config.json")...))
	return j
}

func tinyMoE(t *testing.T, recipe string) job {
	j := tiny(t, recipe, "").with(t, "dflash", "models", "tiny-moe-dflash")
	j.config = read(t, fixture.Path(t, "models", "tiny-moe", "config.json"))
	return j
}

func llama(recipe string) job {
	return job{config: []byte(llamaConfig), components: "text", recipe: recipe, resources: []int64{1, 2, 3, 4}}
}

func override(rule string) string { return "version: 1\nrules:\n- {" + rule + "}" }

func read(t testing.TB, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func (j job) input(t testing.TB) Input {
	t.Helper()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	m, err := arch.FromCheckpoint(j.config, strings.Split(j.components, ","))
	check(err)
	if j.drafter != nil {
		check(m.AddDrafter(j.components[strings.LastIndex(j.components, ",")+1:], j.drafter))
	}
	if j.proposal > 0 {
		check(m.AddProposal(j.proposal))
	}
	recipe, err := recipes.Load(j.recipe)
	check(err)
	var overrides []*recipes.Recipe
	if j.override != "" {
		r, err := recipes.Parse("o.yaml", []byte(j.override))
		check(err)
		overrides = append(overrides, r)
	}
	in := Input{Model: m, Name: j.name, ResourceBytes: map[string]int64{}, Divisors: map[Origin]Divisors{}}
	for _, p := range m.Parameters() {
		in.Divisors[Origin{"quantized", p.Name}] = Divisors{Weight: 2, Input: 3}
	}
	in.Choices, err = recipes.Resolve(Describe(m, []string{"official", "quantized"}), recipe, overrides...)
	check(err)
	for _, c := range m.Components() {
		for _, role := range c.Resources {
			in.ResourceBytes[role] = j.resources[len(in.ResourceBytes)]
		}
	}
	return in
}

func (j job) mustPlan(t testing.TB) *Plan {
	t.Helper()
	p, err := New(j.input(t))
	if err != nil {
		t.Fatal(err)
	}
	return p
}

// places gives the format, parent shape and range of each part of a binding.
func places(d *format.Directory, b format.Binding) (lines []string) {
	object := func(id string) format.Object {
		return d.Objects[slices.IndexFunc(d.Objects, func(o format.Object) bool { return o.ID == id })]
	}
	if b.Object != "" {
		b.Parts = []format.Part{{Object: b.Object, End: object(b.Object).Elements()}}
	}
	for _, part := range b.Parts {
		parent := object(part.Object)
		lines = append(lines, fmt.Sprintf("%s %v %d %d", parent.Format, parent.Shape, part.Begin, part.End))
	}
	return lines
}

func TestPlacement(t *testing.T) {
	edit := func(rule string) job { return tiny(t, "bf16", override(rule)) }
	tests := []struct {
		name, parameter, want string
		job                   job
	}{
		{"one format fuses four", "text/layers/3/attention/gate", "bf16 [3072 128] 196608 327680", tiny(t, "bf16", "")},
		{"a and b fuse unless separated", "text/layers/0/gdn/b_projection", "bf16 [8 128] 512 1024", tiny(t, "bf16", "")},
		{"the proposal head is Q4 under any recipe", "proposal/head", "q4_g64_fp16 [1024 128] 0 131072", tiny(t, "bf16", "")},
		{"sources may differ in an object", "text/layers/0/mlp/up", "bf16 [512 128] 32768 65536", edit("match: text/layers/0/mlp/up, source: official")},
		{"an alias leaves its pair", "text/layers/0/mlp/up", "bf16 [256 128] 0 32768", edit("match: text/layers/0/mlp/gate, share: ./up")},
		{"a quantized vector is one row", "text/final_norm", "q8_g32_fp16 [1 128] 0 128", edit("match: text/final_norm, format: q8_g32_fp16")},
		{"vectors are joined", "text/layers/1/input_norm", "bf16 [512] 128 256", edit(`match: "text/*/input_norm", group: true`)},
		{"quantized vectors are one row", "text/layers/1/input_norm", "q8_g32_fp16 [1 512] 128 256", edit(`match: "text/*/input_norm", group: true, format: q8_g32_fp16`)},
		{"Llama fuses query, key and value", "text/layers/1/attention/value", "bf16 [960 576] 442368 552960", llama("bf16")},
		{"Llama falls back to query and key", "text/layers/1/attention/key", "q4_g64_fp16 [768 576] 331776 442368", llama("llama_q4q5")},
		{"Llama's value is then alone", "text/layers/1/attention/value", "q5_g64_fp16 [192 576] 0 110592", llama("llama_q4q5")},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			d := &tt.job.mustPlan(t).Directory
			binding := d.Bindings[slices.IndexFunc(d.Bindings, func(b format.Binding) bool { return b.Name == tt.parameter })]
			if got := strings.Join(places(d, binding), "; "); got != tt.want {
				t.Errorf("%s is at %s, want %s", tt.parameter, got, tt.want)
			}
		})
	}
}

func TestMembersCarryRowsAndSources(t *testing.T) {
	p := tiny(t, "bf16", override("match: text/layers/0/mlp/down, rows: [32, 96], format: q8_g32_fp16, source: official")).mustPlan(t)
	var got []string
	for _, w := range p.Weights {
		if m := w.Members[0]; m.Parameter.Name == "text/layers/0/mlp/down" {
			got = append(got, fmt.Sprintf("%v %s %d:%d %s", w.Shape, w.Method, m.Begin, m.End, m.Source))
		}
	}
	want := []string{"[32 256] cast_direct 0:32 base", "[64 256] grouped_absmax 32:96 official", "[32 256] cast_direct 96:128 base"}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("objects (-want +got):\n%s", diff)
	}
}

func TestEachUseHasItsOwnDivisor(t *testing.T) {
	p := tiny(t, "bf16", override("match: text/output_head, auxiliaries: {activation_input_divisor: 2.5}")).mustPlan(t)
	var got []string
	for _, a := range p.Auxiliaries {
		got = append(got, fmt.Sprintf("%s %v", a.ID, a.Value))
	}
	if diff := cmp.Diff([]string{"auxiliary/000000 2.5", "auxiliary/000001 2.5"}, got); diff != "" {
		t.Errorf("auxiliaries (-want +got):\n%s", diff)
	}
}

func TestRefusedPlans(t *testing.T) {
	noTemplate, otherModel := tiny(t, "bf16", "").input(t), llama("bf16").input(t)
	delete(noTemplate.ResourceBytes, "chat_template.jinja")
	otherModel.Choices = noTemplate.Choices
	group := func(keys string) Input { return tiny(t, "bf16", override("group: true, "+keys)).input(t) }
	twoDivisors := group(`format: nvfp4, source: quantized, match: "text/layers/0/mlp/{gate,up}"`)
	twoDivisors.Divisors[Origin{"quantized", "text/layers/0/mlp/up"}] = Divisors{Weight: 5}
	noInputDivisor := tiny(t, "qwen3_6_27b_nvfp4", "").input(t)
	noInputDivisor.Divisors = twoDivisors.Divisors
	tests := []struct {
		name string
		in   Input
		want string
	}{
		{"a group with two divisors", twoDivisors, "have different NVFP4 divisors"},
		{"no divisor for 4-bit activations", noInputDivisor, "text/layers/0/mlp/up allows 4-bit activations"},
		{"an import into other columns", group("shape: [128, 256], format: nvfp4, match: text/layers/0/mlp/up"), "must keep its 128 columns"},
		{"missing resource", noTemplate, "--resource chat_template.jinja=PATH"},
		{"choices for another model", otherModel, "another model"},
		{"widths differ", group(`match: "text/layers/0/mlp/*"`), "o.yaml:3:11: text/layers/0/mlp/gate [256 128] and text/layers/0/mlp/down [128 256] cannot be stacked"},
		{"wrong element count", group("shape: [3, 64], match: text/final_norm"), "o.yaml:3:24: shape [3 64] does not hold the group's 128 elements"},
		{"a shape that overflows", group("shape: [1073741824, 1073741824, 1073741824], match: text/final_norm"), "does not hold"},
		{"a shape that the layout cannot hold", group("shape: [128], format: q8_g32_fp16, match: text/final_norm"), "o.yaml:3:24: text/final_norm: "},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			if _, err := New(tt.in); err == nil || !strings.Contains(err.Error(), tt.want) {
				t.Errorf("error = %v, want %q", err, tt.want)
			}
		})
	}
}

func TestBuiltinsFitEveryModelOfTheirKind(t *testing.T) {
	for _, recipe := range recipes.Builtins() {
		textOnly, allLinear := tiny(t, recipe, ""), tiny(t, recipe, "")
		textOnly.components, textOnly.proposal = "text", 0
		allLinear.config = bytes.ReplaceAll(allLinear.config, []byte(`"full_attention"`), []byte(`"linear_attention"`))
		jobs := []job{tiny(t, recipe, "").with(t, "dflash2", "models", "tiny-dense-dflash2"), textOnly, allLinear}
		switch {
		case strings.HasPrefix(recipe, "llama"):
			jobs = []job{llama(recipe)}
		case strings.HasSuffix(recipe, "a3b"):
			jobs = []job{tinyMoE(t, recipe)}
		case !strings.HasSuffix(recipe, "nvfp4"): // its tiles do not fit 576 rows
			jobs = append(jobs, llama(recipe))
		}
		for _, j := range jobs {
			if _, err := format.Arrange(j.mustPlan(t).Directory, "m.ninfer", 0); err != nil {
				t.Errorf("%s: %v", recipe, err)
			}
		}
	}
}

// The runtime must see the same model in an artifact as the converter did.
func TestComponentsReadBack(t *testing.T) {
	for _, j := range []job{tiny(t, "bf16", "").with(t, "dflash2", "models", "tiny-dense-dflash2"), tinyMoE(t, "bf16"), llama("bf16")} {
		want := j.input(t).Model
		components := j.mustPlan(t).Directory.Components
		slices.Reverse(components)
		got, err := arch.FromArtifact(components)
		if err != nil {
			t.Fatal(err)
		}
		parts := func(m *arch.Model) []any { return []any{m.Text, m.Vision, m.MTP, m.Proposal, m.DFlash, m.DFlash2} }
		if diff := cmp.Diff(parts(want), parts(got), cmp.AllowUnexported(arch.Attention{})); diff != "" {
			t.Errorf("model (-converted +read):\n%s", diff)
		}
	}
}
