package compat

import (
	"os"
	"slices"
	"testing"

	"ninferkit/internal/arch"
	"ninferkit/internal/fixture"
)

// knownPatterns returns the parameters of the published models, with "*" for each number.
func knownPatterns(t *testing.T) map[string]bool {
	check := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	config := func(name string) []byte {
		text, err := os.ReadFile(fixture.Path(t, "configs", name, "config.json"))
		check(err)
		return text
	}
	patterns := map[string]bool{}
	for _, names := range [][3]string{{"qwen3.6-27b", "dflash2", "qwen3.8-27b-dflash2"}, {"qwen3.6-35b-a3b", "dflash", "qwen3.6-35b-a3b-dflash"}} {
		m, err := arch.FromCheckpoint(config(names[0]), []string{"text", "vision", "mtp"})
		check(err)
		check(m.AddDrafter(names[1], config(names[2])))
		check(m.AddProposal(1))
		for _, p := range m.Parameters() {
			pattern, _ := generalize(p.Name)
			patterns[pattern] = true
		}
	}
	return patterns
}

// A mistyped name would not fail: its rule would just never apply.
func TestEveryNameInTheRulesExists(t *testing.T) {
	book, patterns := rules(), knownPatterns(t)
	for _, s := range book.Sections {
		for _, id := range s.Engines {
			if err := CheckEngineID(id); err != nil {
				t.Error(err)
			}
		}
		for _, name := range s.Geometries {
			if !slices.ContainsFunc(book.Geometries, func(g geometry) bool { return g.Name == name }) {
				t.Errorf("unknown geometry %q", name)
			}
		}
		for _, r := range s.Rules {
			for _, name := range slices.Concat(r.Each, slices.Concat(r.OneFormat...), slices.Concat(r.Fused...)) {
				if !slices.ContainsFunc(r.In, func(in string) bool { return patterns[in+"/"+name] }) {
					t.Errorf("no parameter is %s under %v", name, r.In)
				}
			}
		}
	}
}
