package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	urfave "github.com/urfave/cli/v2"
)

func echoApp(stdout, stderr io.Writer) *urfave.App {
	flags := func() []urfave.Flag {
		return []urfave.Flag{&urfave.IntFlag{Name: "port"}, &urfave.BoolFlag{Name: "json"}, &urfave.StringSliceFlag{Name: "set"}}
	}
	echo := func(c *urfave.Context) error {
		switch c.Args().First() {
		case "fail":
			return errors.New("it broke")
		case "misuse":
			return Usagef("give a file")
		}
		fmt.Fprint(stdout, c.Command.Name, " ", c.Args().Slice(), c.Int("port"), c.Bool("json"), len(c.StringSlice("set")))
		return c.Err()
	}
	return &urfave.App{
		Name: "app", Writer: stdout, ErrWriter: stderr, Flags: flags(), Action: echo,
		Commands: []*urfave.Command{{Name: "sub", Usage: "the inner one", Flags: flags(), Action: echo}, CompletionCommand(nil)},
	}
}

func TestRun(t *testing.T) {
	tests := []struct {
		name, args string
		status     int
		want       string
	}{
		{"flags after an operand", "F --port 80 --json", 0, "app [F] 80 true 0"},
		{"flags between operands", "A --json B --port=-1", 0, "app [A B] -1 true 0"},
		{"subcommand", "sub F --port 80", 0, "sub [F] 80 false 0"},
		{"flag before the subcommand", "--port 80 sub F", 0, "sub [F] 80 false 0"},
		{"a value is not a subcommand", "--set sub F", 0, "app [F] 0 false 1"},
		{"a second operand is not a subcommand", "F sub", 0, "app [F sub] 0 false 0"},
		{"double dash ends the flags", "--json -- --port", 0, "app [--port] 0 true 0"},
		{"commas do not split a value", "--set a,b --set c", 0, "app [] 0 false 2"},
		{"help after an operand", "sub F --help", 0, "app sub - the inner one"},
		{"version", "--version", 0, "app version devel (ninferkit, go"},
		{"completion", "completion fish", 0, "-a sub -d 'the inner one'"},
		{"completion of another shell", "completion tcsh", 2, `no script for "tcsh"; name bash, zsh, fish or powershell`},
		{"completion of no shell", "completion", 2, "name one shell"},
		{"failure", "fail", 1, "app: it broke\n"},
		{"usage error from the action", "sub misuse", 2, "app: give a file\nRun 'app sub --help' for usage.\n"},
		{"unknown flag", "F --prot 80", 2, "unknown flag --prot; the nearest is --port"},
		{"missing value", "F --port", 2, "--port needs a value"},
		{"bad value", "sub --port eighty", 2, `invalid value "eighty"`},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			var stdout, stderr bytes.Buffer
			status := Run(t.Context(), echoApp(&stdout, &stderr), strings.Fields("app "+tt.args))
			got, other := stdout.String(), stderr.String()
			if tt.status != ExitOK {
				got, other = other, got
			}
			if status != tt.status || !strings.Contains(got, tt.want) || other != "" {
				t.Errorf("status %d, stdout %q, stderr %q; want %d and %q", status, &stdout, &stderr, tt.status, tt.want)
			}
		})
	}
}

func TestRunReportsAnInterruption(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	var stdout, stderr bytes.Buffer
	if status := Run(ctx, echoApp(&stdout, &stderr), []string{"app"}); status != ExitFailure || stderr.String() != "app: interrupted\n" {
		t.Errorf("status %d, stderr %q", status, &stderr)
	}
}

func TestParseSize(t *testing.T) {
	for text, want := range map[string]int64{
		"0": 0, "400000": 400000, "15GiB": 15 << 30, "1.5 gb": 1_500_000_000, "0.5KiB": 512, "9223372036854775807": 1<<63 - 1,
	} {
		if got, err := ParseSize(text); got != want || err != nil {
			t.Errorf("ParseSize(%q) = %d, %v; want %d", text, got, err, want)
		}
	}
	for _, text := range []string{"", "GiB", "-1", "1e9", "15G", "1/2", "9223372036854775808", "9000000TiB"} {
		if got, err := ParseSize(text); err == nil {
			t.Errorf("ParseSize(%q) = %d, want an error", text, got)
		}
	}
}

func TestFormatSize(t *testing.T) {
	for size, want := range map[int64]string{
		1023: "1023 B", 1536: "1.5 KiB", 1<<20 - 1: "1.0 MiB", 17_317_444_864: "16.1 GiB", 1<<63 - 1: "8.0 EiB",
	} {
		if got := FormatSize(size); got != want {
			t.Errorf("FormatSize(%d) = %q, want %q", size, got, want)
		}
	}
}

func TestProgressInALogPrintsOccasionalLines(t *testing.T) {
	var out bytes.Buffer
	clock := time.Unix(0, 0)
	p := NewProgress(&out)
	p.now = func() time.Time { return clock }
	for second := range int64(15) {
		p.Update("converting", second<<20, 40<<20)
		clock = clock.Add(time.Second)
	}
	p.Close()
	if want := "converting: 25% of 40.0 MiB, 1.0 MiB/s, 30s left\n"; out.String() != want {
		t.Errorf("got %q, want %q", &out, want)
	}
}

func TestProgressOnATerminalDrawsABar(t *testing.T) {
	var out bytes.Buffer
	p := NewProgress(&out)
	p.terminal = true
	p.Update("converting", 1<<20, 4<<20)
	p.Note("hello")
	p.Close()
	if got := out.String(); !strings.Contains(got, "converting  25% |") || !strings.Contains(got, "\rhello\n") {
		t.Errorf("got %q", got)
	}
}
