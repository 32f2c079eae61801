package recipes

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"ninferkit/format/quant"
	"ninferkit/internal/fixture/budget"
)

// numbered repeats a line, with a number for its verb.
func numbered(line string, count int) (lines []string) {
	for i := range count {
		lines = append(lines, fmt.Sprintf(line, i))
	}
	return lines
}

// mixture has 768 parameters a layer. The largest real model has 40 such layers.
func mixture(layers int) (m Model) {
	for _, layer := range numbered("text/layers/%d/", layers) {
		for _, expert := range numbered(layer+"moe/experts/%d/", 256) {
			for _, name := range []string{"gate", "up", "down"} {
				m.Parameters = append(m.Parameters, Parameter{Name: expert + name, Shape: []int64{512, 512}, Format: quant.BF16, Inputs: []string{layer + "input"}})
			}
		}
	}
	return m
}

func TestHostileFilesAreRefusedCheaply(t *testing.T) {
	if !budget.Capped(t, 192<<20) {
		return
	}
	for want, text := range map[string]string{
		"at most 1024 keys":        strings.Join(numbered("k%x:", 30_000), "\n"),
		"at most 50000 values":     strings.Repeat("-\n", 51_000),
		"many YAML documents":      strings.Repeat("---\n", 20_000),
		"nested deeper":            "a: " + strings.Repeat("&a ", 20_000),
		"tabs and spaces in a row": `a: "` + strings.Repeat("\t", 200_000) + `"`,
		"unknown component":        `{version: 1, build: {components: "` + strings.Repeat(",", 200_000) + `"}}`,
		"expand to more than":      withRules(slices.Repeat([]string{`format: q4, match: "` + strings.Repeat("{a,b}", 13) + strings.Repeat("{}", 220) + `"`}, 2)...),
	} {
		var err error
		allocated := budget.Allocated(func() { _, err = Parse("r.yaml", []byte(text)) })
		if err == nil || !strings.Contains(err.Error(), want) || allocated > 64<<20 {
			t.Errorf("got %.200v after %d MiB, want %q", err, allocated>>20, want)
		}
	}
}

func TestLimitsCoverAllThatARecipeExtends(t *testing.T) {
	for want, half := range map[string]string{
		"larger than the 256 KiB": "version: 1\n#" + strings.Repeat("x", 130<<10) + "\n",
		"expand to more than":     withRules(`format: q4, match: "` + strings.Repeat("{a,b}", 10) + `{1,2,3,4,5}"`),
	} {
		dir := writeFiles(t, map[string]string{"base.yaml": half, "top.yaml": half + "extends: base.yaml"})
		if _, err := Load(filepath.Join(dir, "base.yaml")); err != nil {
			t.Fatal(err)
		}
		_, err := Load(filepath.Join(dir, "top.yaml"))
		wantOneError(t, err, want)
	}
	chain := map[string]string{}
	for i := range 20 {
		chain[fmt.Sprint(i, ".yaml")] = fmt.Sprintf("{version: 1, extends: %d.yaml}", i+1)
	}
	_, err := Load(filepath.Join(writeFiles(t, chain), "0.yaml"))
	wantOneError(t, err, "more than 16 recipes")
}

func TestHostileRulesAreRefusedCheaply(t *testing.T) {
	if !budget.Capped(t, 192<<20) {
		return
	}
	const tooLong, digits = "take too long", "{0,1,2,3,4,5,6,7,8,9}"
	for name, tt := range map[string]struct {
		rules []string
		want  string
	}{
		"many globs":      {[]string{`format: q4, optional: true, match: "*[ab]` + strings.Repeat(digits, 3) + strings.Repeat("?", 60) + `"`}, tooLong},
		"many matches":    {[]string{`format: q4, match: "*` + strings.Repeat("{,}", 13) + `"`}, tooLong},
		"many inputs":     {[]string{`activation_policy: a8, match: "*", input: "*x` + strings.Repeat(digits, 3) + strings.Repeat("?", 60) + `"`}, tooLong},
		"many cuts":       {numbered(`format: q4, match: "*", rows: [0, 1%d]`, 60), "in more than 65536 places"},
		"cuts by sharing": {append(numbered(`format: q4, match: "*/0/*/0/up", rows: [0, 1%d]`, 60), `match: "*/{gate,down}", share: text/layers/0/moe/experts/0/up`), "65536 places"},
	} {
		t.Log(name)
		_, err := Resolve(mixture(4), mustParse(t, withRules(tt.rules...)))
		wantOneError(t, err, tt.want)
	}
}

func TestTheLargestModelAffordsARuleForEachLayer(t *testing.T) {
	rules := slices.Concat(
		numbered(`match: "text/layers/*/moe/experts/*/{gate,up}", format: q4, layers: %d`, 40),
		numbered(`match: "*/experts/*/down", format: q5, layers: %d`, 40),
		numbered(`match: "text/layers/%d/*", activation_policy: a8`, 40))
	if _, err := Resolve(mixture(40), mustParse(t, withRules(rules...))); err != nil {
		t.Error(err)
	}
}

func parsing(t testing.TB) func(int) func() {
	return func(scale int) func() {
		text := []byte(withRules(numbered("match: text/layers/%d/mlp/up, format: q4", 50*scale)...))
		return func() {
			if _, err := Parse("r.yaml", text); err != nil {
				t.Fatal(err)
			}
		}
	}
}

// resolving grows the rules with the model, and makes and ends an alias of each expert.
func resolving(t testing.TB) func(int) func() {
	return func(scale int) func() {
		model := mixture(4 * scale)
		rules := append(numbered("match: text/layers/%d/*, format: q4", 4*scale), `match: "*/up", share: ./gate`, `match: "*/up", format: q5`)
		recipe := mustParse(t, withRules(rules...))
		return func() {
			if _, err := Resolve(model, recipe); err != nil {
				t.Fatal(err)
			}
		}
	}
}

func TestMemoryGrowsInProportion(t *testing.T) {
	compiledSchema()
	budget.Proportional(t, parsing(t))
	budget.Proportional(t, resolving(t))
}

func BenchmarkScaleParse(b *testing.B)   { budget.Scale(b, parsing(b)) }
func BenchmarkScaleResolve(b *testing.B) { budget.Scale(b, resolving(b)) }
