package arch

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"ninferkit/format"
	"ninferkit/internal/fixture"
	"ninferkit/internal/fixture/budget"
	"ninferkit/internal/ordered"
)

// FuzzConfig wants every accepted model to have sound shapes, and to be the
// same model when it is read back from the configs that an artifact stores.
func FuzzConfig(f *testing.F) {
	compact := func(model string) []byte {
		value, _ := ordered.Parse(fixture.Read(f, "models", model, "config.json"))
		text, _ := ordered.Marshal(value)
		return text
	}
	f.Add(compact("tiny-dense"), compact("tiny-dense-dflash2"))
	f.Add(compact("tiny-moe"), compact("tiny-moe-dflash"))
	f.Add([]byte(smolLM2), []byte{})
	f.Fuzz(func(t *testing.T, config, drafter []byte) { checkConfig(t, config, drafter) })
}

func TestCountsAtTheirEdgesGiveSoundModels(t *testing.T) {
	random, accepted := rand.New(rand.NewPCG(1, 2)), 0
	count := regexp.MustCompile(`: \d+,`)
	edges := []int{0, 1, 2, 3, 16, maxKernel, maxHeads, maxHeadDim, maxWidth, maxVocab, maxPositions}
	vary := func(model string) []byte {
		return count.ReplaceAllFunc(fixture.Read(t, "models", model, "config.json"), func(old []byte) []byte {
			if random.IntN(16) > 0 {
				return old
			}
			return fmt.Appendf(nil, ": %d,", edges[random.IntN(len(edges))])
		})
	}
	for i := range 100 {
		pair := [][2]string{{"tiny-dense", "tiny-dense-dflash2"}, {"tiny-moe", "tiny-moe-dflash"}}[i%2]
		if checkConfig(t, vary(pair[0]), vary(pair[1])) {
			accepted++
		}
	}
	if accepted < 30 {
		t.Errorf("only %d configs were accepted, which tests too little", accepted)
	}
}

func checkConfig(t *testing.T, config, drafter []byte) (accepted bool) {
	m, err := FromCheckpoint(config, everything)
	if err != nil {
		if m, err = FromCheckpoint(config, []string{"text"}); err != nil {
			return false
		}
	}
	for _, component := range DrafterComponents {
		if with := *m; with.AddDrafter(component, drafter) == nil {
			m = &with
		}
	}
	_, _, _ = DrafterAlone(drafter)
	parameters, back := m.Parameters(), storedModel(t, m).Parameters()
	for i, p := range parameters {
		if size, err := p.Direct.Size(p.Shape); err != nil || size <= 0 {
			t.Fatalf("%s has %d bytes: %v", p.Name, size, err)
		}
		if spans := p.Source.Spans; len(spans) > 0 && spans[len(spans)-1].End > p.Source.Rows() {
			t.Fatalf("%s takes the rows %v of %v", p.Name, spans, p.Source.Shape)
		}
		if len(back) != len(parameters) || back[i].Name != p.Name || fmt.Sprint(back[i].Shape) != fmt.Sprint(p.Shape) {
			t.Fatalf("the stored model differs:\n%s", cmp.Diff(parameters, back))
		}
	}
	return true
}

func storedModel(t *testing.T, m *Model) *Model {
	var components []format.Component
	for _, c := range m.Components() {
		config, err := ordered.Marshal(c.Config)
		if err != nil {
			t.Fatal(err)
		}
		components = append(components, format.Component{Name: c.Name, Config: config})
	}
	stored, err := FromArtifact(components)
	if err != nil {
		t.Fatal(err)
	}
	return stored
}

func TestHostileConfigsAreRefusedCheaply(t *testing.T) {
	if !budget.Capped(t, 96<<20) {
		return
	}
	mixture := fixture.Read(t, "models", "tiny-moe", "config.json")
	for want, changes := range map[string][]string{
		"num_hidden_layers must be an integer from 1 to 1024": {"text_config.num_hidden_layers=1000000000"},
		"num_experts must be an integer from 1 to":            {"text_config.num_experts=1000000000"},
		"num_experts must be an integer from 1 to 63,":        {"text_config.num_experts=64", "text_config.num_hidden_layers=1024"},
		"vocab_size must be an integer from 1 to 16777216":    {"text_config.vocab_size=1000000000000"},
		"depth must be an integer from 1 to 1024":             {"vision_config.depth=1000000000"},
		"they may have 33554432":                              {"text_config.linear_num_value_heads=1024", "text_config.linear_value_head_dim=4096"},
		"longer than 8 MiB":                                   {`padding="` + strings.Repeat("x", maxConfigBytes) + `"`},
	} {
		config := edit(t, mixture, changes...)
		var err error
		allocated := budget.Allocated(func() { _, err = FromCheckpoint(config, everything) })
		if err == nil || !strings.Contains(err.Error(), want) || allocated > 1<<20 {
			t.Errorf("got %v after %d bytes, want %q", err, allocated, want)
		}
	}
}
