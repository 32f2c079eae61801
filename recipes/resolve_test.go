package recipes

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"ninferkit/format/quant"
)

func testModel() Model {
	m := Model{Sources: []string{"official"}}
	add := func(name string, f quant.Format, shape []int64, inputs ...string) {
		m.Parameters = append(m.Parameters, Parameter{Name: name, Shape: shape, Format: f, Inputs: inputs})
	}
	matrix := []int64{8, 64}
	add("text/head", quant.BF16, matrix, "text/final_hidden", "mtp/final_hidden")
	for _, layer := range []string{"text/layers/0/", "text/layers/1/", "text/layers/10/", "mtp/layers/0/"} {
		add(layer+"norm", quant.BF16, []int64{64})
		add(layer+"gate", quant.BF16, matrix, layer+"input")
		add(layer+"up", quant.BF16, matrix, layer+"input")
	}
	add("proposal/head", quant.Q4, matrix, "mtp/final_hidden")
	add("proposal/token_ids", quant.Int32, []int64{8})
	return m
}

var short = strings.NewReplacer("text/layers/", "", "_g64_fp16", "", "_g32_fp16", "", " base", "")

// changes describes, in a line each, how the choices differ from those of no rules.
func changes(t *testing.T, recipe *Recipe, overrides ...*Recipe) (lines []string) {
	t.Helper()
	c, err := Resolve(testModel(), recipe, overrides...)
	if err != nil {
		t.Fatal(err)
	}
	for i, p := range testModel().Parameters {
		choice, line := c.Parameters[i], ""
		for _, s := range choice.Selections {
			if len(choice.Selections) > 1 {
				line += fmt.Sprintf(" %d:%d", s.Begin, s.End)
			}
			if line != "" || s.Format != p.Format || s.Source != BaseSource {
				line += fmt.Sprintf(" %s %s", s.Format, s.Source)
			}
		}
		for _, use := range choice.Uses {
			if use != (Use{use.Input, "A16Only", 0}) {
				line += fmt.Sprint(" ", use)
			}
		}
		if choice.Separate {
			line += " separate"
		}
		if line != "" {
			lines = append(lines, short.Replace(p.Name+line))
		}
	}
	for _, g := range c.Groups {
		lines = append(lines, short.Replace(fmt.Sprint("group ", g.Members, g.Shape)))
	}
	for _, a := range c.Aliases {
		lines = append(lines, short.Replace(a.Name+" -> "+a.Target))
	}
	return lines
}

func TestRules(t *testing.T) {
	const q4, q8 = ", format: q4_g64_fp16", ", format: q8_g32_fp16"
	type list = []string
	tests := []struct {
		name        string
		rules, want list
	}{
		{"star crosses slashes", list{`match: "t*/up"` + q4}, list{"0/up q4", "1/up q4", "10/up q4"}},
		{"question mark", list{`match: "text/layers/?/up"` + q4}, list{"0/up q4", "1/up q4"}},
		{"set", list{`match: "text/layers/[1-9]/up"` + q4}, list{"1/up q4"}},
		{"negated set", list{`match: "text/layers/[!1]/up"` + q4}, list{"0/up q4"}},
		{"nested braces", list{`match: "text/{head,layers/0/{gate, up}}"` + q4}, list{"text/head q4", "0/gate q4", "0/up q4"}},
		{"not every combination must exist", list{`match: "{text,mtp}/layers/{0,10}/up"` + q4}, list{"0/up q4", "10/up q4", "mtp/layers/0/up q4"}},
		{"layers, some absent", list{`match: "*/up", layers: [1, 5-63, 99]` + q4}, list{"1/up q4", "10/up q4"}},
		{"layers leaves out what has none", list{`match: "text/*", layers: 1, kind: projection` + q4}, list{"1/gate q4", "1/up q4"}},
		{"except", list{`match: "*/up", except: ["mtp/*", "*/1*"]` + q4}, list{"0/up q4"}},
		{"optional", list{"match: nothing, optional: true" + q4}, nil},
		{"a component that is not selected", list{`match: ["vision/*", text/head]` + q4, `match: "dflash2/*", source: dflash2`}, list{"text/head q4"}},
		{"when", list{"match: text/head, when: {source: official}" + q4, "match: text/head, when: {source: other}, source: other"}, list{"text/head q4"}},
		{"a later rule keeps other fields", list{"match: text/head, source: official" + q4, "match: text/head" + q8}, list{"text/head q8 official"}},
		{"a later rule mends a pairing", list{"match: text/head, method: grouped_absmax", "match: text/head, parameters: {}" + q8}, list{"text/head q8"}},
		{"rows cut at both ends", list{"match: text/head, rows: [2, 5]" + q8}, list{"text/head 0:2 bf16 2:5 q8 5:8 bf16"}},
		{"cuts never merge", list{"match: text/head, rows: [0, 5]" + q8, "match: text/head" + q4}, list{"text/head 0:5 q4 5:8 q4"}},
		{"all rows is no cut", list{"match: text/head, rows: [0, 8]" + q8}, list{"text/head q8"}},
		{"a policy skips what is no projection", list{`match: "text/layers/0/*", activation_policy: AllowA8`},
			list{"0/gate {0/input AllowA8 0}", "0/up {0/input AllowA8 0}"}},
		{"one use", list{"match: text/head, input: mtp/final_hidden, activation_policy: AllowA4, auxiliaries: {activation_input_divisor: 25e-1}"},
			list{"text/head {mtp/final_hidden AllowA4 2.5}"}},
		{"a use by an absent drafter", list{"match: text/head, input: dflash/final_hidden, activation_policy: AllowA4"}, nil},
		{"separate and its undoing", list{`match: "text/*/up", separate: true`, `match: "*/1*", separate: false`}, list{"0/up separate"}},
		{"a group keeps match order, without repeats", list{`match: ["text/layers/1/{up,gate}", "text/*/up"], group: true, shape: [16, 128]`},
			list{"group [1/up 1/gate 0/up 10/up] [16 128]"}},
		{"share beside each match", list{`match: "text/layers/?/up", share: ./gate`}, list{"0/up -> 0/gate", "1/up -> 1/gate"}},
		{"share repeats the pattern's end", list{`match: "text/layers/1/up*", share: "./gate*"`}, list{"1/up -> 1/gate"}},
		{"quantized passes over aliases and direct formats", list{
			`match: "text/layers/0/{gate,up}"` + q4, "match: text/layers/0/up, share: ./gate", `match: "text/*", kind: quantized, source: official`,
		}, list{"0/gate q4 official", "0/up -> 0/gate"}},
		{"stored passes over aliases", list{"match: text/layers/0/up, share: ./gate", `match: "text/layers/0/*", kind: stored, source: official`},
			list{"0/norm bf16 official", "0/gate bf16 official", "0/up -> 0/gate"}},
		{"chains end at stored bytes", list{"match: text/layers/1/up, share: text/layers/0/up", "match: text/layers/0/up, share: text/head"},
			list{"1/up -> text/head", "0/up -> text/head"}},
		{"an assignment ends an alias, from the target's choices then", list{
			"match: text/head" + q4, "match: text/layers/0/up, share: text/head", "match: text/head" + q8, "match: text/layers/0/up, source: official",
		}, list{"text/head q8", "0/up q4 official"}},
		{"a recipe's stars miss the proposal head", list{`match: "*/head"` + q8}, list{"text/head q8"}},
		{"a recipe can name the proposal head", list{"match: proposal/head" + q8}, list{"proposal/head q8"}},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			if diff := cmp.Diff(tt.want, changes(t, mustParse(t, withRules(tt.rules...)))); diff != "" {
				t.Errorf("choices (-want +got):\n%s", diff)
			}
		})
	}
}

func TestAnOverrideComesLastAndSeesTheProposalHead(t *testing.T) {
	recipe := mustParse(t, withRules("match: text/head, format: q6_g64_fp16, source: official"))
	override := mustParse(t, withRules(`match: "*/head", format: q8_g32_fp16`))
	if diff := cmp.Diff([]string{"text/head q8 official", "proposal/head q8"}, changes(t, recipe, override)); diff != "" {
		t.Errorf("choices (-want +got):\n%s", diff)
	}
}

func TestResolveErrors(t *testing.T) {
	const fp32, ups = ", format: fp32", `match: "text/*/up", group: true`
	tests := []struct{ name, text, want string }{
		{"kind of model", "version: 1\nrequires: moe", "2:11: the recipe requires a moe model and this one is dense"},
		{"misspelled name", withRules("match: text/layers/1/gaet" + fp32), `3:11: no parameter matches "text/layers/1/gaet"; did you mean "text/layers/1/gate"?`},
		{"misspelled pattern", withRules(`match: "text/layer/*/up"` + fp32), `did you mean "text/layers/*/up"?`},
		{"misspelled component", withRules(`match: "mpt/*"` + fp32), `did you mean "mtp/*"?`},
		{"a checkpoint's name", withRules("match: lm_head.weight" + fp32), "names look like text/layers/0/gate"},
		{"missing prefix", withRules("match: gate" + fp32), `did you mean "*/gate"?`},
		{"one bad pattern of a list", withRules("match: [text/head, text/haed]" + fp32), `3:23: no parameter matches "text/haed"`},
		{"one bad alternative", withRules(`match: "*/{gate,upp}"` + fp32), `no parameter matches "*/upp"; did you mean "*/up"?`},
		{"misspelled exception", withRules(`match: "text/*", except: "*/nrom"` + fp32), `did you mean "*/norm"?`},
		{"no such layer", withRules(`match: "*/up", layers: 7` + fp32), "3:27: layers leaves none"},
		{"no projection", withRules(`match: "*/norm", kind: projection` + fp32), "kind leaves none"},
		{"all excepted", withRules(`match: text/head, except: "*"` + fp32), "except leaves none"},
		{"misspelled source", withRules("match: text/head, source: oficial"), `did you mean "official"?`},
		{"missing source", withRules("match: text/head, source: tuned"), "--source tuned=PATH"},
		{"rows beyond the end, said once", withRules(`match: "*/up", rows: [0, 9]` + fp32), "text/layers/0/up has only 8"},
		{"pairing", withRules("match: text/head, format: q4_g64_fp16", "match: text/head, method: cast_direct"), "4:30: method cast_direct cannot write q4_g64_fp16"},
		{"an import of plain values", withRules("match: text/head, method: import_encoded"), "method import_encoded cannot write bf16"},
		{"another format's layout", withRules("match: text/head, layout: row_scale_v1"), "layout row_scale_v1 cannot hold bf16"},
		{"a layout spelled out for one of a group", withRules(ups, "match: text/layers/1/up, layout: contiguous_le_v1"), "one format, method and layout"},
		{"rounded ids", withRules(`match: "proposal/*", format: bf16`), "must stay int32"},
		{"weights as integers", withRules("match: text/head, format: int32"), "cannot be int32"},
		{"misspelled input", withRules("match: text/head, input: mtp/final_hiden, activation_policy: AllowA8"), `did you mean "mtp/final_hidden"?`},
		{"misspelled target", withRules("match: text/layers/0/up, share: ./gte"), `did you mean "text/layers/0/gate"?`},
		{"absent target", withRules("match: text/head, share: vision/x"), "the component vision is not selected"},
		{"shapes differ", withRules("match: text/layers/0/up, share: ./norm"), "has shape [8 64] and cannot share"},
		{"circle of aliases", withRules("match: text/layers/0/up, share: ./gate", "match: text/layers/0/gate, share: ./up"), "an alias of itself"},
		{"two groups", withRules(ups, ups), "already in the group at r.yaml:3:31"},
		{"alias in a group", withRules(ups, "match: text/layers/1/up, share: ./gate"), "shares the bytes of"},
		{"cut in a group", withRules(ups, "match: text/layers/1/up, rows: [0, 4]"+fp32), "is cut by rows"},
		{"two formats in a group", withRules(ups, "match: text/layers/1/up"+fp32), "one format, method and layout"},
		{"two components in a group", withRules(`match: "*/up", group: true`), "different components"},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			_, err := Resolve(testModel(), mustParse(t, tt.text))
			wantOneError(t, err, tt.want)
		})
	}
}

func TestResolveReportsEveryRule(t *testing.T) {
	_, err := Resolve(testModel(), mustParse(t, withRules("match: text/head, format: int32", "match: a, format: bf16", "match: b, format: bf16")))
	if err == nil || !strings.HasPrefix(err.Error(), "r.yaml:3:") || strings.Count(err.Error(), "r.yaml:") != 3 {
		t.Errorf("error = %v, want three faults in the file's order", err)
	}
}

func TestCutsAreBounded(t *testing.T) {
	var rules []string
	for row := range maxPieces {
		rules = append(rules, fmt.Sprintf("match: a, format: fp32, rows: [%d, %d]", row, row+1))
	}
	_, err := Resolve(Model{Parameters: []Parameter{{Name: "a", Shape: []int64{1000}, Format: quant.BF16}}}, mustParse(t, withRules(rules...)))
	wantOneError(t, err, "already cut into 64 pieces")
}

func TestResolveRefusesAParameterWithoutAShape(t *testing.T) {
	if _, err := Resolve(Model{Parameters: []Parameter{{Name: "a", Format: quant.BF16}}}, mustParse(t, "version: 1")); err == nil {
		t.Error("Resolve succeeded")
	}
}
