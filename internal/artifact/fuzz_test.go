package artifact_test

import (
	"encoding/binary"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"ninferkit/internal/artifact"
	"ninferkit/internal/artifact/artifacttest"
	"ninferkit/internal/artifact/diff"
	"ninferkit/internal/artifact/page"
	"ninferkit/internal/artifact/verify"
)

// jsonValue matches the numbers and the string values of a directory.
var jsonValue = regexp.MustCompile(`[:,\[](-?\d[\d.e+-]*|"[^"]*")`)

var extremes = []string{"0", "1", "3", "127", "4096", "1048576", "16777216", "2147483648", "4611686018427387904", "9223372036854775807"}

// A mutator damages an artifact so that it mostly still opens, which changing
// random bytes of the directory would not.
type mutator struct {
	sound  image
	file   *artifact.File
	values [][]int // the matches of jsonValue, but for keys
}

func newMutator(t testing.TB) *mutator {
	m := &mutator{sound: small(1).image(40 << 10)}
	m.file = artifacttest.Must(m.sound.open())
	m.values = slices.DeleteFunc(jsonValue.FindAllStringSubmatchIndex(m.sound.text, -1), func(at []int) bool { return m.sound.text[at[1]] == ':' })
	if checks, differences := examine(t, m.file, m.file); !checks.OK || !differences.Equal || len(m.file.Files) < 3 {
		t.Fatalf("the sound artifact of %d files gives %+v and %+v", len(m.file.Files), checks, differences)
	}
	return m
}

// edit replaces one value for each four bytes of edits, with an extreme or another of its type.
func (m *mutator) edit(edits []byte) string {
	text, chosen := m.sound.text, map[int]string{}
	for ; len(edits) >= 4; edits = edits[4:] {
		to, from := int(binary.LittleEndian.Uint16(edits))%len(m.values), int(binary.LittleEndian.Uint16(edits[2:]))
		isString := text[m.values[to][2]] == '"'
		if chosen[to] = extremes[from/2%len(extremes)]; isString || from%2 == 0 {
			for (text[m.values[from%len(m.values)][2]] == '"') != isString {
				from++
			}
			at := m.values[from%len(m.values)]
			chosen[to] = text[at[2]:at[3]]
		}
	}
	for i, at := range slices.Backward(m.values) {
		if value, ok := chosen[i]; ok {
			text = text[:at[2]] + value + text[at[3]:]
		}
	}
	return text
}

// check demands that every command copes, that an artifact equals itself, and that
// one whose id is verified equals the one that the id came from.
func (m *mutator) check(t *testing.T, edits []byte, at uint32, patch []byte) {
	damaged := m.sound
	damaged.text, damaged.payload = m.edit(edits), slices.Clone(m.sound.payload)
	copy(damaged.payload[int(at)%len(damaged.payload):], patch)
	file, err := damaged.open()
	if err != nil {
		return
	}
	checks, differences := examine(t, file, m.file)
	idHolds := slices.ContainsFunc(checks.Checks, func(c verify.Check) bool { return c.Name == "id" && c.Status == verify.Passed })
	if idHolds && (differences == nil || !differences.Equal) {
		t.Errorf("the id holds, and diff gives %+v", differences)
	}
	if same, err := diff.Compare(t.Context(), file, file, diff.Options{Threads: 1}); err == nil && !same.Equal {
		t.Errorf("the artifact differs from itself: %+v", same)
	}
	if back, err := diff.Compare(t.Context(), m.file, file, diff.Options{Threads: 1}); err == nil && differences != nil && back.Equal != differences.Equal {
		t.Errorf("one way round diff gives %+v, and the other %+v", differences, back)
	}
}

func FuzzCommands(f *testing.F) {
	m := newMutator(f)
	f.Add([]byte{}, uint32(0), []byte{})
	f.Add([]byte{2, 0, 11, 0}, uint32(3000), []byte{0xFF, 0xFF})
	f.Add([]byte{100, 0, 17, 0, 0, 1, 4, 0}, uint32(20), []byte("{"))
	f.Fuzz(m.check)
}

func TestCommandsCopeWithRandomDamage(t *testing.T) {
	m, random := newMutator(t), rand.New(rand.NewPCG(3, 4))
	for range 100 {
		m.check(t, randomBytes(random, 9), random.Uint32(), randomBytes(random, 4))
	}
}

// No report passes unless it has the artifact's id, and each that is parsed makes a page without a script.
func FuzzReport(f *testing.F) {
	file := artifacttest.Must(small(1).image(0).open())
	id := file.Stored.ID().String()
	f.Add([]byte(`{"artifact_id":"` + id + `","files":[{"payload_bytes":1,"sha256":"0"}],"resources":[{"object":"o1","sha256":""}],
		"methods":[{"object":"o0","parameters":["<script>","a/experts/1/c"],"bytes":-1,"error":{"relative":1e308,"rms":0,"max":1}}]}`))
	f.Add([]byte("\ufeff" + `{"artifact_id":"` + id + `","files":[{}]}`))
	f.Fuzz(func(t *testing.T, report []byte) {
		checks := artifacttest.Must(verify.Run(t.Context(), file, verify.Options{Report: append([]byte{}, report...), Threads: 1}))
		var named struct {
			ID string `json:"artifact_id"`
		}
		if err := artifact.DecodeReport(report, &named); checks.OK && (err != nil || named.ID != id) {
			t.Errorf("the report of %q passes: %v", named.ID, err)
		}
		if conversion, err := page.ParseConversion(report, id); err == nil {
			var html strings.Builder
			artifacttest.Check(t, artifacttest.Must(page.Describe(t.Context(), file, conversion, nil)).Write(&html))
			if strings.Contains(html.String(), "<script") {
				t.Error("the report put a script on the page")
			}
		}
	})
}
