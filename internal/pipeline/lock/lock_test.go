package lock

import (
	"encoding/json"
	"strings"
	"testing"
)

func TestParseErrors(t *testing.T) {
	for text, want := range map[string]string{
		"{\n<<<<<<< HEAD\n":                     "line 2, column 1",
		`{"lock_version":1,"lock_version":1}`:   "is repeated",
		`{"name":"a package"}`:                  "it has no lock_version",
		`{"lock_version":2,"outputs":"others"}`: "use a newer release",
	} {
		if _, err := Parse([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

// FuzzLock wants an accepted lock to survive being written, and to notice a change.
func FuzzLock(f *testing.F) {
	f.Add([]byte(`{"lock_version":1,"settings":{"recipe":{"name":"r","rules_sha256":"a"},"components":["text"],"max_file_bytes":9},
"inputs":{"model":{"repository":"a/b","commit":"c","sha256":{"config.json":"d"}}},"outputs":[{"name":"m","bytes":1,"sha256":"e"}]}`))
	f.Add([]byte(`{"lock_version":1,"inputs":{"model":null},"outputs":[null]}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		l, err := Parse(text)
		if err != nil {
			return
		}
		written, _ := json.Marshal(l)
		back, err := Parse(written)
		if err != nil {
			t.Fatal(err)
		}
		if drift := append(l.InputDrift(back), l.OutputDrift(back.Outputs)...); len(drift) > 0 {
			t.Errorf("it drifts from its own copy: %q", drift)
		}
		for name, input := range back.Inputs {
			back.Inputs[name] = Input{Files: map[string]string{"config.json": input.Files["config.json"] + "0"}}
			if len(l.InputDrift(back)) == 0 {
				t.Errorf("another hash of %q passes", name)
			}
			back.Inputs[name] = input
		}
	})
}
