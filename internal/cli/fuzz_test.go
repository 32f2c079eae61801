package cli

import (
	"io"
	"slices"
	"strconv"
	"strings"
	"testing"

	urfave "github.com/urfave/cli/v2"
)

func FuzzParseSize(f *testing.F) {
	for _, seed := range []string{"400000", "1.5 GB", "15GiB", "010", "0.5KiB", "9223372036854775808"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		size, err := ParseSize(text)
		if plain, plainErr := strconv.ParseUint(text, 10, 63); plainErr == nil && (err != nil || size != int64(plain)) {
			t.Fatalf("ParseSize(%q) = %d, %v; want %d", text, size, err, plain)
		}
		if err != nil || size >= 1<<50 {
			return
		}
		// FormatSize keeps one decimal of a number that is at least 1.
		shown, err := ParseSize(FormatSize(size))
		if size < 0 || err == nil && max(shown-size, size-shown) > size/20+1 {
			t.Fatalf("%q is %d, which prints as %s", text, size, FormatSize(size))
		}
	})
}

// FuzzArrange checks that sorting a command line loses no word, and that sorting it again changes nothing.
func FuzzArrange(f *testing.F) {
	for _, seed := range []string{"F --port 80 --json", "--set sub sub F -- --port", "-port=1 - A", "--set -- sub"} {
		f.Add(seed)
	}
	app := echoApp(io.Discard, io.Discard)
	prepare(app)
	app.Commands = []*urfave.Command{app.Command("sub")} // its flags are the app's, so they may move behind it
	app.Flags = app.Commands[0].Flags
	f.Fuzz(func(t *testing.T, text string) {
		words := strings.Split(text, " ")
		line, err := arrange(app, words)
		if err != nil || slices.Equal(line.flags, []string{"--help"}) {
			return
		}
		again, err := arrange(app, line.args())
		if err != nil || !slices.Equal(again.args(), line.args()) {
			t.Fatalf("%q becomes %q, and then %q, %v", words, line.args(), again.args(), err)
		}
		content := func(words []string) []string {
			return slices.DeleteFunc(slices.Sorted(slices.Values(words)), func(word string) bool { return word == "--" })
		}
		if !slices.Equal(content(words), content(line.args())) {
			t.Fatalf("%q becomes %q", words, line.args())
		}
	})
}
