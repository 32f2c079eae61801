package recipes

import (
	"errors"
	"math/rand/v2"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// FuzzRecipe holds whatever is accepted to the promises of the package.
func FuzzRecipe(f *testing.F) {
	for _, name := range Builtins() {
		text, _ := Builtin(name)
		f.Add(text)
	}
	f.Add([]byte(withRules(`match: ["*/{up,gate}"], layers: [0-1], rows: [0, 2], format: fp32`, `match: "*/up", share: ./gate`, `match: "*/norm", group: true`)))
	f.Add([]byte("version: 1\nextends: sub/base.yaml\nrules:\n- &r {match: text/head, input: mtp/*, activation_policy: a8}\n- {<<: *r, except: '*/0/*'}"))
	f.Add([]byte("version: 1\nbuild: {out: a/../b, model: 'synth:c', sources: {d: {from: e/f, revision: 12}}, proposal: {ranking: g/h/i}}"))
	f.Add([]byte("version: 1\nextends: qwen3_6_35b_a3b"))
	dir := writeFiles(f, map[string]string{"sub/base.yaml": "{version: 1, build: {out: x}}", "sub/loop.yaml": "{version: 1, extends: loop.yaml}"})
	f.Fuzz(func(t *testing.T, text []byte) {
		r, err := Parse(filepath.Join(dir, "r.yaml"), text)
		if err == nil {
			r.Build()
			err = checkResolves(t, r)
		}
		if _, placed := errors.AsType[*Error](err); err != nil && !placed {
			t.Errorf("an error without a position: %v", err)
		}
	})
}

// checkResolves wants each row stored once, and the same from the recipe as a report holds it.
func checkResolves(t *testing.T, r *Recipe) error {
	c, err := Resolve(testModel(), r)
	if err != nil {
		return err
	}
	stored := map[string]bool{}
	for i, choice := range c.Parameters {
		var next int64
		for _, s := range choice.Selections {
			if s.Begin != next || s.End <= s.Begin || !s.Method.writes(s.Format) {
				t.Errorf("%s has the selections %v", choice.Name, choice.Selections)
			}
			next = s.End
		}
		stored[choice.Name] = next == testModel().Parameters[i].Shape[0]
		if stored[choice.Name] == slices.ContainsFunc(c.Aliases, func(a Alias) bool { return a.Name == choice.Name }) {
			t.Errorf("%s must be either stored or an alias", choice.Name)
		}
	}
	for _, a := range c.Aliases {
		if !stored[a.Target] {
			t.Errorf("%s shares %s, which is not stored", a.Name, a.Target)
		}
	}
	if diff := cmp.Diff(changes(t, r), changes(t, mustParse(t, flat(t, r)))); diff != "" {
		t.Errorf("written out, the recipe chooses otherwise:\n%s", diff)
	}
	return nil
}

// FuzzPattern compares the shortcuts of matching with path.Match on the whole name.
func FuzzPattern(f *testing.F) {
	f.Add("text/{a,b{c, d}}/[!x]*?e", "text/bd/yzze")
	f.Add("ab*ba", "aba")
	f.Add(`\*[]a]*]`, "*a]")
	f.Fuzz(func(t *testing.T, text, name string) {
		if len(text) > 512 { // as the schema has it
			return
		}
		globs, _ := expand(text, 64)
		if len(globs) > 64 {
			t.Fatalf("%d globs", len(globs))
		}
		for _, g := range globs {
			want, _ := path.Match(flatten(strings.ReplaceAll(g.text, "[!", "[^")), flatten(name))
			// Cutting at a byte is cutting at a character only in valid text.
			if got, _ := g.match(flatten(name)); got != want && strings.ToValidUTF8(g.text+"/"+name, "") == g.text+"/"+name {
				t.Errorf("%q on %q: %t, want %t", g.text, name, got, want)
			}
		}
	})
}

func TestRandomRulesKeepThePromises(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(options ...string) string { return options[random.IntN(len(options))] }
	sound := 0
	for range 150 {
		var rules []string
		for range 1 + random.IntN(5) {
			rules = append(rules, "optional: true, match: "+pick(`"*/up"`, `"*/{gate,up}"`, "text/layers/1*/gate", "text/head")+
				pick("", ", layers: 0-1", ", kind: stored", `, except: "mtp/*"`)+", "+
				pick("format: q4", "format: fp8, rows: [2, 5]", "source: official, rows: [0, 3]", "share: text/head", "share: ./gate", "group: true", "activation_policy: a8"))
		}
		if checkResolves(t, mustParse(t, withRules(rules...))) == nil {
			sound++
		}
	}
	if sound < 50 {
		t.Errorf("only %d recipes were sound, which tests too little", sound)
	}
}
