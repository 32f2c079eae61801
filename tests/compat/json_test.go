package compat

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// testJSONKeys pins the keys, and the types of their values, in what the commands print and write.
func testJSONKeys(t *testing.T, u user) {
	publishCheckpoint(t, u)
	const cpu = " --device cpu --threads 1 --json"
	var facts []string
	for _, output := range []struct{ name, line string }{
		{"convert", "convert --recipe model.yaml --lock new.lock --out new.ninfer --json"},
		{"convert", rebuildLanguage + " --lock new.lock --json"},
		{"convert plan", "convert plan --recipe model.yaml --out newer.ninfer --parameters --json"},
		{"convert inspect", "convert inspect " + artifact + " --parameters --json"},
		{"convert verify", "convert verify " + artifact + " --json"},
		{"convert recipes", "convert recipes --json"},
		{"convert synth", "convert synth --config checkpoint/config.json --out random --json"},
		{"completion", "serve completion json"},
		{"serve smoke", "serve smoke " + artifact + " --random-weights" + cpu},
		{"serve chat", "serve chat " + artifact + " --prompt Hi --greedy --default-max-tokens 4 --spec mtp" + cpu},
		{"serve bench", "serve bench " + artifact + " --prompt-tokens 8 --decode-tokens 2 --repeats 1" + cpu},
		{"serve eval", "serve eval new.ninfer --against language.ninfer --text text.txt --save" + cpu},
		{"serve calibrate", "serve calibrate " + artifact + " --text text.txt --out new.stats" + cpu},
	} {
		facts = append(facts, keys(output.name+": ", decode[any](t, u.run(output.line)))...)
	}
	diff := exec.CommandContext(t.Context(), filepath.Join(u.bin, "convert"), "diff", artifact, "language.ninfer", "--json")
	diff.Dir = u.dir
	differences, err := diff.Output()
	if diff.ProcessState.ExitCode() != 1 {
		t.Errorf("diff of different artifacts: %v, want exit status 1", err)
	}
	facts = append(facts, keys("convert diff: ", decode[any](t, string(differences)))...)
	for name, file := range map[string]string{"lock": "new.lock", "saved evaluations": "new.ninfer.eval.json"} {
		facts = append(facts, keys(name+": ", decode[any](t, u.read(file)))...)
	}
	holdTo(t, "json.txt", facts)
}

// keys lists the paths in a JSON value as jq writes them, with the type of each scalar.
func keys(path string, value any) []string {
	facts := []string{path}
	switch value := value.(type) {
	case map[string]any:
		for name, member := range value {
			if strings.ContainsAny(name, "/. ") {
				name = "*" // the name of a parameter or a file
			}
			facts = append(facts, keys(path+"."+name, member)...)
		}
	case []any:
		for _, element := range value {
			facts = append(facts, keys(path+"[]", element)...)
		}
	case nil:
	default:
		return []string{strings.Replace(fmt.Sprintf("%s %T", path, value), " float64", " number", 1)}
	}
	return facts
}
