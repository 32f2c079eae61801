// Package compat holds the programs and the public packages to what earlier
// releases have promised. docs/compatibility.md says what that is, and how to add to it.
package compat

import (
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"ninferkit/internal/fixture"
	"ninferkit/tests/internal/program"
)

var (
	appendPins = flag.Bool("append", false, "add what is new to testdata/compat/pins")
	storeFiles = flag.Bool("store", false, "write the files of testdata/compat/v1 anew from its checkpoint and recipes")
)

func TestPromises(t *testing.T) {
	bin := program.Build(t)
	if *storeFiles {
		store(t, newUser(t, bin))
	}
	for _, part := range []struct {
		name string
		test func(*testing.T, user)
	}{
		{"flags", testFlags},
		{"api", testAPI},
		{"recipes", testRecipeLanguage},
		{"json", testJSONKeys},
		{"stored artifact", testStoredArtifact},
		{"stored locks", testStoredLocks},
		{"stored evaluation", testStoredEvaluation},
	} {
		t.Run(part.name, func(t *testing.T) { part.test(t, newUser(t, bin)) })
	}
}

// A user has the programs, and a folder with a copy of the stored files.
type user struct {
	t        *testing.T
	bin, dir string
}

func newUser(t *testing.T, bin string) user {
	u := user{t, bin, t.TempDir()}
	program.Copy(t, fixture.Path(t, "compat", "v1"), u.dir)
	return u
}

// run runs a command line of convert or serve, and returns its standard output.
func (u user) run(line string) string {
	u.t.Helper()
	args := strings.Fields(line)
	args[0] = filepath.Join(u.bin, args[0])
	return program.Run(u.t, u.dir, args...)
}

func (u user) read(name string) string { return program.Read(u.t, u.dir, name) }

func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	program.Check(t, json.Unmarshal([]byte(text), &value))
	return value
}

// holdTo fails for each line of a pin that is not among today's facts. New
// facts are no fault, and -append adds them. It returns the pinned lines.
func holdTo(t *testing.T, name string, facts []string) []string {
	t.Helper()
	path := fixture.Path(t, "compat", "pins", name)
	content, err := os.ReadFile(path)
	if !*appendPins || !os.IsNotExist(err) {
		program.Check(t, err)
	}
	pinned := strings.FieldsFunc(string(content), func(r rune) bool { return r == '\n' })
	slices.Sort(facts)
	for _, line := range pinned {
		if _, found := slices.BinarySearch(facts, line); !found {
			t.Errorf("%s promises what is no longer so: %s", name, line)
		}
	}
	if *appendPins {
		pinned = slices.Compact(slices.Sorted(slices.Values(slices.Concat(pinned, facts))))
		program.Check(t, os.MkdirAll(filepath.Dir(path), 0o777))
		program.Check(t, os.WriteFile(path, []byte(strings.Join(pinned, "\n")+"\n"), 0o666))
	}
	return pinned
}
