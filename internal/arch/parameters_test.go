package arch

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"slices"
	"testing"

	"ninferkit/internal/fixture"

	"github.com/google/go-cmp/cmp"
)

func TestTensorsOfRealCheckpoints(t *testing.T) {
	type header struct{ Shape []int64 }
	for _, name := range []string{"qwen3.6-27b", "qwen3.5-0.8b", "qwen3.6-35b-a3b"} {
		t.Run(name, func(t *testing.T) {
			list, err := gzip.NewReader(bytes.NewReader(fixture.Read(t, "configs", name, "tensors.json.gz")))
			if err != nil {
				t.Fatal(err)
			}
			var want map[string]header
			if err := json.NewDecoder(list).Decode(&want); err != nil {
				t.Fatal(err)
			}
			m := mustModel(t, fixture.Read(t, "configs", name, "config.json"), everything...)
			if err := m.AddProposal(16); err != nil {
				t.Fatal(err)
			}
			got := map[string]header{}
			for _, tensor := range tensorsOf(m) {
				got[tensor.Name] = header{tensor.Shape}
			}
			if diff := cmp.Diff(want, got); diff != "" || len(tensorsOf(m)) != len(want) {
				t.Errorf("%d tensors, want %d (-want +got):\n%s", len(tensorsOf(m)), len(want), diff)
			}
		})
	}
}

func TestLlamaHasThePublishedSize(t *testing.T) {
	tensors := tensorsOf(mustModel(t, []byte(smolLM2), "text"))
	var total int64
	for _, tensor := range tensors {
		elements := int64(1)
		for _, size := range tensor.Shape {
			elements *= size
		}
		total += elements
	}
	if len(tensors) != 272 || total != 134_515_008 {
		t.Errorf("%d tensors of %d elements, want 272 of 134515008", len(tensors), total)
	}
}

func TestTakes(t *testing.T) {
	m := mustModel(t, tinyConfig(t), everything...)
	if err := m.AddProposal(1024); err != nil {
		t.Fatal(err)
	}
	got := map[string]Source{}
	for _, p := range m.Parameters() {
		got[p.Name] = p.Source
	}
	const layers = "model.language_model.layers."
	queryGate := Tensor{layers + "3.self_attn.q_proj.weight", dims(2048, 128)}
	qkv := Tensor{layers + "0.linear_attn.in_proj_qkv.weight", dims(1024, 128)}
	for name, want := range map[string]Source{
		"text/layers/3/attention/query":      {Tensor: queryGate, Spans: []Span{{0, 256}, {512, 768}, {1024, 1280}, {1536, 1792}}},
		"text/layers/3/attention/gate":       {Tensor: queryGate, Spans: []Span{{256, 512}, {768, 1024}, {1280, 1536}, {1792, 2048}}},
		"text/layers/0/gdn/key":              {Tensor: qkv, Spans: []Span{{256, 512}}},
		"text/layers/0/gdn/value":            {Tensor: qkv, Spans: []Span{{512, 1024}}},
		"text/layers/1/gdn/convolution":      {Tensor: Tensor{layers + "1.linear_attn.conv1d.weight", dims(1024, 1, 4)}, Transposed: true},
		"vision/layers/1/attention/key_bias": {Tensor: Tensor{"model.visual.blocks.1.attn.qkv.bias", dims(432)}, Spans: []Span{{144, 288}}},
		ProposalHead:                         {Tensor: Tensor{"lm_head.weight", dims(2048, 128)}, Shortlist: true},
		ProposalTokenIDs:                     {},
	} {
		if diff := cmp.Diff(want, got[name]); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestProposalMustFitTheVocabulary(t *testing.T) {
	for _, rows := range []int{-1, 0, 2049} {
		if err := mustModel(t, tinyConfig(t), "text").AddProposal(rows); err == nil {
			t.Errorf("AddProposal(%d) succeeded", rows)
		}
	}
}

// tensorsOf returns each tensor of the model's own checkpoint, which holds no drafter, once.
func tensorsOf(m *Model) (tensors []Tensor) {
	seen := map[string]bool{"": true}
	for _, p := range m.Parameters() {
		if !seen[p.Source.Name] && !slices.Contains(DrafterComponents, p.Component()) {
			seen[p.Source.Name] = true
			tensors = append(tensors, p.Source.Tensor)
		}
	}
	return tensors
}

func TestFeed(t *testing.T) {
	want := map[string]Feed{
		"text/token_embedding": FeedOther, "text/output_head": FeedOther,
		"text/layers/0/gdn/key": FeedStream, "text/layers/3/attention/value": FeedStream, "mtp/layers/0/mlp/up": FeedStream,
		"text/layers/0/gdn/output": FeedInner, "text/layers/3/attention/output": FeedInner, "text/layers/0/mlp/down": FeedInner,
	}
	got := map[string]Feed{}
	for _, p := range mustModel(t, tinyConfig(t), everything...).Parameters() {
		if _, ok := want[p.Name]; ok {
			got[p.Name] = p.Feed()
		}
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestCarrier(t *testing.T) {
	for name, want := range map[string]string{
		"text/layers/3/attention/gate": "text/layers/3/attention/value", "text/layers/0/gdn/z": "text/layers/0/gdn/value",
		"text/layers/0/mlp/gate": "text/layers/0/mlp/up", "text/layers/0/moe/experts/7/gate": "text/layers/0/moe/experts/7/up",
		"text/layers/0/mlp/down": "text/layers/0/mlp/down",
	} {
		if got := (Parameter{Name: name}).Carrier(); got != want {
			t.Errorf("%s has the carrier %s, want %s", name, got, want)
		}
	}
	parameters := mustModel(t, tinyConfig(t), everything...).Parameters()
	for _, p := range parameters {
		if !slices.ContainsFunc(parameters, func(c Parameter) bool { return c.Name == p.Carrier() && slices.Equal(c.Inputs, p.Inputs) }) {
			t.Errorf("%s does not read the input of %s", p.Carrier(), p.Name)
		}
	}
}
