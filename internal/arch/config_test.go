package arch

import (
	"errors"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"ninferkit/internal/fixture"
	"ninferkit/internal/ordered"
)

var everything = []string{"mtp", "text", "vision"}

// smolLM2 has the geometry of HuggingFaceTB/SmolLM2-135M-Instruct.
const smolLM2 = `{"architectures":["LlamaForCausalLM"],"hidden_size":576,"intermediate_size":1536,
"max_position_embeddings":8192,"num_attention_heads":9,"num_hidden_layers":30,"num_key_value_heads":3,
"rms_norm_eps":1e-05,"rope_scaling":null,"rope_theta":100000,"tie_word_embeddings":true,"vocab_size":49152}`

func tinyConfig(t testing.TB) []byte { return fixture.Read(t, "models", "tiny-dense", "config.json") }

// edit applies changes of the form "a.b=JSON" to a config; "a.b=" removes the key.
func edit(t *testing.T, config []byte, changes ...string) []byte {
	t.Helper()
	var root ordered.Object
	if err := root.UnmarshalJSON(config); err != nil {
		t.Fatal(err)
	}
	for _, change := range changes {
		path, text, _ := strings.Cut(change, "=")
		root = set(root, path, text)
	}
	data, err := ordered.Marshal(root)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func set(object ordered.Object, path, text string) (edited ordered.Object) {
	key, rest, nested := strings.Cut(path, ".")
	for _, member := range object {
		if member.Key != key {
			edited = append(edited, member)
		} else if nested {
			edited.Set(key, set(member.Value.(ordered.Object), rest, text))
		}
	}
	if value, err := ordered.Parse([]byte(text)); !nested && err == nil {
		edited.Set(key, value)
	}
	return edited
}

func mustModel(t *testing.T, config []byte, components ...string) *Model {
	t.Helper()
	m, err := FromCheckpoint(config, components)
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func TestStoredConfig(t *testing.T) {
	const attention = `"num_attention_heads":4,"num_key_value_heads":2,"head_dim":256,` +
		`"rope_parameters":{"rope_theta":10000000.0,"partial_rotary_factor":0.25,"mrope_section":[11,11,10]},`
	allLinear := []string{"text_config.layer_types=", "text_config.full_attention_interval=9"}
	tests := []struct {
		name    string
		changes []string
		mtp     bool
		want    string
	}{
		{"reals are rounded to binary32", nil, false, `"rms_norm_eps":9.999999974752427e-07,`},
		{"the default epsilon", []string{"text_config.rms_norm_eps="}, false, `"rms_norm_eps":9.999999974752427e-07,`},
		{"layers follow the interval", []string{"text_config.layer_types=null", "text_config.full_attention_interval=2"}, false,
			`["linear_attention","full_attention","linear_attention","full_attention"]`},
		{"no attention keys without a full layer", allLinear, false, `"linear_attention"],"linear_num_key_heads":2,`},
		{"MTP brings the attention keys back", allLinear, true, `"linear_attention"],` + attention},
		{"no linear keys without a linear layer", []string{"text_config.layer_types=", "text_config.full_attention_interval=1"}, false,
			attention + `"intermediate_size":256}`},
		{"tying comes from the root", []string{"text_config.tie_word_embeddings=", "tie_word_embeddings=true"}, false, `"tie_word_embeddings":true`},
		{"the text's tying wins", []string{"tie_word_embeddings=true"}, false, `"tie_word_embeddings":false`},
		{"theta outside the rope objects", []string{"text_config.rope_parameters.rope_theta=", "text_config.rope_theta=5"}, false, `"rope_theta":5.0,`},
		{"both rope objects agree", []string{`text_config.rope_scaling={"rope_theta":1e7,"factor":1.0}`}, false, attention},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			components := []string{"text"}
			if tt.mtp {
				components = append(components, "mtp")
			}
			got, err := ordered.Marshal(mustModel(t, edit(t, tinyConfig(t), tt.changes...), components...).Components()[0].Config)
			if err != nil || !strings.Contains(string(got), tt.want) {
				t.Errorf("config = %s, %v; want it to hold %s", got, err, tt.want)
			}
		})
	}
}

func TestRefusedConfigs(t *testing.T) {
	tiny, llama := tinyConfig(t), []byte(smolLM2)
	tests := []struct {
		config       []byte
		change, want string
	}{
		{tiny, `architectures=[]`, "architectures must list exactly one name"},
		{tiny, `architectures=["GPT2LMHeadModel"]`, "use a model of LlamaForCausalLM, Qwen3_5ForCausalLM"},
		{tiny, `architectures=["Qwen3_5MoeForCausalLM"]`, "num_experts is missing"},
		{tiny, `text_config=3`, "text_config must be an object"},
		{tiny, `text_config.hidden_size=`, "text_config.hidden_size is missing"},
		{tiny, `text_config.hidden_size=128.0`, "must be an integer"},
		{tiny, `text_config.hidden_size=true`, "must be an integer"},
		{tiny, `text_config.num_hidden_layers=4000000000000`, "from 1 to 1024"},
		{tiny, `text_config.num_hidden_layers=5`, "must list 5 layers"},
		{tiny, `text_config.layer_types=[1,2,3,4]`, "has 1 at layer 0"},
		{tiny, `text_config.num_key_value_heads=0`, "must be an integer from 1"},
		{tiny, `text_config.num_key_value_heads=3`, "must divide num_attention_heads"},
		{tiny, `text_config.linear_num_key_heads=3`, "must divide linear_num_value_heads"},
		{tiny, `text_config.rms_norm_eps=1e-60`, "above 0"},
		{tiny, `text_config.rms_norm_eps=1e60`, "fits in 32 bits"},
		{tiny, `text_config.hidden_act=null`, `it must be "silu"`},
		{tiny, `text_config.tie_word_embeddings="yes"`, "true or false"},
		{tiny, `text_config.mtp_num_hidden_layers=2`, "it must be 1"},
		{tiny, `text_config.rope_parameters.rope_type="yarn"`, `rope_parameters.rope_type is "yarn"`},
		{tiny, `text_config.rope_scaling={"rope_theta":5}`, "but rope_scaling has 5"},
		{tiny, `text_config.rope_parameters.partial_rotary_factor=2`, "at most 1"},
		{tiny, `text_config.rope_parameters.partial_rotary_factor=0.1`, "25 rotary channels"},
		{tiny, `text_config.rope_parameters.mrope_section=`, "three integers"},
		{tiny, `text_config.rope_parameters.mrope_section=[11,11,11]`, "add up to the 32"},
		{tiny, `text_config.rope_parameters.mrope_section=[10,11,11]`, "cannot be interleaved"},
		{tiny, `vision_config=`, "leave vision out"},
		{tiny, `vision_config.out_hidden_size=64`, "it must be 128"},
		{tiny, `vision_config.num_heads=8`, "multiple of 4"},
		{tiny, `vision_config.num_position_embeddings=50`, "square number"},
		{llama, `attention_bias=true`, "attention_bias is true"},
		{llama, `mlp_bias=true`, "mlp_bias is true"},
		{llama, `rope_scaling={"rope_type":"llama3","factor":8}`, `rope_type is "llama3"`},
		{llama, `hidden_size=4`, "head_dim"},
	}
	for _, tt := range tests {
		t.Run(tt.change, func(t *testing.T) {
			components := everything
			if string(tt.config) == smolLM2 {
				components = []string{"text"}
			}
			_, err := FromCheckpoint(edit(t, tt.config, tt.change), components)
			if err == nil || !strings.Contains(err.Error(), tt.want) {
				t.Errorf("error = %v, want %q", err, tt.want)
			}
		})
	}
}

func TestFaultsAreReportedTogether(t *testing.T) {
	_, err := FromCheckpoint(edit(t, tinyConfig(t), "text_config.vocab_size=", "text_config.attention_bias=true"), everything)
	if !errors.Is(err, ErrUnsupported) || !strings.Contains(err.Error(), "vocab_size is missing") {
		t.Errorf("error = %v, want both faults", err)
	}
}

func TestRefusedComponents(t *testing.T) {
	tests := []struct{ list, want string }{
		{"text,vison", `did you mean "vision"?`},
		{"text,text", "listed twice"},
		{"mtp", "must include text"},
		{"text,mtp", "has no MTP head"},
		{"text,vision", "leave vision out"},
	}
	for _, tt := range tests {
		t.Run(tt.list, func(t *testing.T) {
			_, err := FromCheckpoint([]byte(smolLM2), strings.Split(tt.list, ","))
			if err == nil || !strings.Contains(err.Error(), tt.want) {
				t.Errorf("error = %v, want %q", err, tt.want)
			}
		})
	}
}

func TestLlamaGeometry(t *testing.T) {
	want := Text{
		Family: Llama, Hidden: 576, Vocab: 49152, MaxPositions: 8192, Intermediate: 1536, Tied: true, NormEps: 1e-5,
		Attention: Attention{Heads: 9, KVHeads: 3, HeadDim: 64, RotaryDim: 64, Theta: 1e5, Sections: [3]int{32, 0, 0}},
	}
	for range 30 {
		want.Layers = append(want.Layers, FullAttention)
	}
	got := mustModel(t, []byte("\ufeff"+smolLM2), "text").Text
	if diff := cmp.Diff(want, got, cmp.AllowUnexported(Attention{})); diff != "" {
		t.Errorf("geometry (-want +got):\n%s", diff)
	}
}
