package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"ninferkit/internal/cli"
	"ninferkit/internal/fixture"
)

// asCommand makes the test binary act as the command, for tests that need a real process.
const asCommand = "NINFERKIT_TEST_AS_COMMAND"

func TestMain(m *testing.M) {
	if os.Getenv(asCommand) != "" {
		main()
	}
	os.Exit(m.Run())
}

// run runs the command, checks its exit status and returns what it wrote.
func run(t *testing.T, status int, stdin string, args ...string) (stdout, stderr string) {
	t.Helper()
	var out, errs strings.Builder
	if got := cli.Run(t.Context(), newApp(strings.NewReader(stdin), &out, &errs), append([]string{"serve"}, args...)); got != status {
		t.Fatalf("exit status %d, want %d\nstdout: %s\nstderr: %s", got, status, &out, &errs)
	}
	return out.String(), errs.String()
}

func wantText(t *testing.T, got string, pieces ...string) {
	t.Helper()
	for _, piece := range pieces {
		if !strings.Contains(got, piece) {
			t.Errorf("%q is not in:\n%s", piece, got)
		}
	}
}

func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("%v in:\n%s", err, text)
	}
	return value
}

func writeFile(t *testing.T, content []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, content, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestUsageErrors(t *testing.T) {
	tests := []struct{ args, want string }{
		{"", "one .ninfer artifact"},
		{"a b", "got 2 arguments"},
		{"smoke", "one .ninfer artifact"},
		{"F --prot 1", "unknown flag --prot"},
		{"F --port 65536", "--port must be from 0 to 65535"},
		{"F --host=", "--host may not be empty"},
		{"F --model-id=", "--model-id may not be empty"},
		{"F --device tpu", "--device must be"},
		{"F --device 0 --exact", "--exact runs only on the CPU"},
		{"F --gpu-memory lots", "is not a size"},
		{"F --gpu-memory 0", "--device cpu"},
		{"F --max-context 0", "--max-context must be"},
		{"F --kv-capacity all", "--kv-capacity must be auto or"},
		{"F --kv-capacity 100 --max-context 200", "less than --max-context"},
		{"F --kv-dtype k8v4", `the nearest is "rk8v4"`},
		{"F --kv-dtype q8_0", `the nearest is "int8"`},
		{"F --kv-dtype int9", `did you mean "int8"`},
		{"F --a8 yes", "--a8 must be auto, on or off"},
		{"F --temperature NaN", "--temperature must be from 0 to 2"},
		{"F --presence-penalty -3", "--presence-penalty must be from -2 to 2"},
		{"F --top-k -1", "--top-k must be"},
		{"F --seed x", "--seed must be"},
		{"F --log-level loud", "--log-level must be"},
		{"F --spec eagle", "--spec must be mtp, dflash or dflash2"},
		{"F --spec mtp --draft-tokens 6", "from 1 to 5 with --spec mtp"},
		{"F --draft-tokens 3", "--draft-tokens needs --spec"},
		{"bench F --lm-head-draft", "--lm-head-draft needs --spec"},
		{"F --spec dflash --ngram chain", "needs --spec mtp"},
		{"F --no-prefix-reuse --device-state-slots 2", "keeps no states"},
		{"F --slot-save-path D", "--slot-save-path is not supported"},
		{"F --api-key=", "--api-key or NINFER_API_KEY must be"},
		{"chat F --vision-limit 0", "--vision-max-tokens must be"},
		{"bench F --prompt-tokens 8,x", "--prompt-tokens must be"},
		{"bench F --repeats 0", "--repeats must be"},
	}
	for _, tt := range tests {
		t.Run(tt.args, func(t *testing.T) {
			_, stderr := run(t, cli.ExitUsage, "", strings.Fields(tt.args)...)
			wantText(t, stderr, tt.want)
		})
	}
}

func TestGPUMemoryComesFromTheEnvironment(t *testing.T) {
	t.Setenv("NINFER_GPU_MEMORY", "plenty")
	_, stderr := run(t, cli.ExitUsage, "", "F")
	wantText(t, stderr, "NINFER_GPU_MEMORY", "plenty")
}

func TestFailedStarts(t *testing.T) {
	junk, empty := writeFile(t, []byte("not an artifact")), writeFile(t, nil)
	tests := []struct {
		name string
		args []string
		want string
	}{
		{"no such file", []string{"absent.ninfer", "--port", "0"}, "absent.ninfer"},
		{"not an artifact", []string{"chat", junk}, junk},
		{"no such image", []string{"chat", junk, "--image", "absent.png"}, "--image: open absent.png"},
		{"empty template", []string{"chat", junk, "--chat-template", empty}, "must hold from 1 byte"},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			_, stderr := run(t, cli.ExitFailure, "", tt.args...)
			wantText(t, stderr, tt.want)
		})
	}
}

func TestManualNamesEveryFlag(t *testing.T) {
	manual := append(fixture.Read(t, "..", "docs", "serve.md"), fixture.Read(t, "..", "docs", "evaluation.md")...)
	app := newApp(nil, nil, nil)
	flags := app.Flags
	for _, command := range app.Commands {
		flags = append(flags, command.Flags...)
	}
	for _, flag := range flags {
		if name := "`--" + flag.Names()[0]; !strings.Contains(string(manual), name+"`") && !strings.Contains(string(manual), name+" ") {
			t.Errorf("neither docs/serve.md nor docs/evaluation.md mentions %s`", name)
		}
	}
}
