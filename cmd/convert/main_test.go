package main

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"ninferkit/format"
	"ninferkit/internal/cli"
	"ninferkit/internal/fixture"
)

// asProgram, in the environment, makes the test binary act as the command.
const asProgram = "NINFERKIT_TEST_AS_CONVERT"

func TestMain(m *testing.M) {
	if os.Getenv(asProgram) != "" {
		main()
	}
	os.Exit(m.Run())
}

// run runs a command line in which MODEL is the tiny checkpoint and DIR is dir.
func run(t *testing.T, dir, line string) (status int, stdout, stderr string) {
	paths := strings.NewReplacer("MODEL", fixture.Path(t, "models", "tiny-dense"), "DIR", dir)
	args := []string{"convert"}
	for _, word := range strings.Fields(line) {
		args = append(args, paths.Replace(word))
	}
	var out, errs bytes.Buffer
	return cli.Run(t.Context(), newApp(&out, &errs), args), out.String(), errs.String()
}

func TestPublishingCommandLine(t *testing.T) {
	dir := t.TempDir()
	status, stdout, stderr := run(t, dir, `--model MODEL --recipe qwen3_6_27b_a8_mtp_q4q5 --components text,vision,mtp
		--resource chat_template.jinja=chat_templates/qwen3_6.jinja --proposal --name qwen3.6-27b --device cuda --out DIR/new/F --proposal-rows 1024`)
	if status != 0 || !strings.Contains(stdout, "q4_g64_fp16") || !strings.Contains(stdout, "F.conversion.json") {
		t.Fatalf("status %d\n%s%s", status, stdout, stderr)
	}
	for _, note := range []string{"the CPU does the work", "merge order", "built-in template qwen3_6"} {
		if strings.Count(stderr, note) != 1 {
			t.Errorf("want %q once in:\n%s", note, stderr)
		}
	}
	file, err := format.Open(filepath.Join(dir, "new", "F"))
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	if d := file.Directory(); d.Name() != "qwen3.6-27b" || len(d.Components) != 3 || d.Components[0].Proposal.Rows != 1024 {
		t.Errorf("name %q, components %v", d.Name(), d.Components)
	}
}

func TestJSONIsTheReport(t *testing.T) {
	dir := t.TempDir()
	status, stdout, stderr := run(t, dir, "--model MODEL --recipe bf16 --out DIR/F --json --threads 3 --max-file-bytes 2MiB")
	stored, _ := os.ReadFile(filepath.Join(dir, "F.conversion.json"))
	var report struct {
		Threads int
		Files   []any
	}
	if err := json.Unmarshal(stored, &report); status != 0 || err != nil || stdout != string(stored) || report.Threads != 3 || len(report.Files) != 3 {
		t.Errorf("status %d, error %v, report %+v\n%s", status, err, report, stderr)
	}
}

func TestCommandLines(t *testing.T) {
	const valid = "--model MODEL --recipe bf16 --out DIR/F "
	tests := []struct {
		name, line string
		status     int
		want       string // on either stream
	}{
		{"help", "--help", 0, "--proposal-rows N"},
		{"no arguments show the help", "", 2, "Examples:"},
		{"missing flags", "--model MODEL", 2, "missing --recipe, --out"},
		{"mistyped command", "recipe", 2, `did you mean "recipes"?`},
		{"checkpoint as an operand", "MODEL --recipe bf16 --out DIR/F", 2, "goes after --model"},
		{"components without text", valid + "--components mtp", 2, "--components"},
		{"resource without a path", valid + "--resource chat_template.jinja", 2, "NAME=VALUE"},
		{"source given twice", valid + "--source a=x --source a=y", 2, "a is given twice"},
		{"source named base", valid + "--source base=x", 2, "cannot be named base"},
		{"unknown device", valid + "--device tpu", 2, "cpu or cuda"},
		{"no threads", valid + "--threads 0", 2, "--threads must be 1 or more"},
		{"bad size", valid + "--max-file-bytes lots", 2, "is not a size"},
		{"zero size", valid + "--max-file-bytes 0", 2, "above 0"},
		{"chunk hint", valid + "--rows-per-chunk 512", 0, "--rows-per-chunk has no effect"},
		{"ranking alone", valid + "--ranking x", 0, "--ranking has no effect without --proposal"},
		{"a recipe without a build", "--recipe bf16", 2, "missing --model, --out"},
		{"a build is not used with --model", "--model MODEL --recipe qwen3_6_27b", 2, "missing --out; the recipe's build section"},
		{"no build to use", valid + "--build", 2, "has no build section"},
		{"locked without a lock", valid + "--locked", 2, "--locked needs --lock"},
		{"unknown engine", valid + "--require-engine ninfre", 2, `"ninfer"`},
		{"an engine that refuses", valid + "--require-engine ninfer", 1, "will not run"},
		{"an engine that runs it", valid + "--require-engine ninferkit", 0, "refused"},
		{"mistyped recipe", "--model MODEL --recipe qwen3_6_27 --out DIR/F", 1, `"qwen3_6_27b"`},
		{"output is a folder", "--model MODEL --recipe bf16 --out DIR --force", 1, "is a folder"},
		{"list recipes", "recipes", 0, "qwen3_6_27b_a8_mtp_q4q5  "},
		{"list recipes as JSON", "recipes --json", 0, `"name": "bf16"`},
		{"print a recipe", "recipes bf16", 0, "version: 1"},
		{"print a recipe as JSON", "recipes qwen3_8_27b_a8 --json", 0, `"AllowA8"`},
		{"print an unknown recipe", "recipes bf61", 1, "bf16"},
		{"a flag of the wrong command", "recipes --force", 2, "unknown flag --force"},
		{"synth", "synth --config MODEL/config.json --out DIR/new --seed 7", 0, "Wrote"},
		{"synth as JSON", "synth --config MODEL --out DIR --json", 0, `"bytes": `},
		{"synth without a config", "synth --out DIR", 2, "missing --config"},
		{"synth from another file", "synth --config MODEL/tokenizer_config.json --out DIR", 1, "architectures"},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			status, stdout, stderr := run(t, t.TempDir(), tt.line)
			if status != tt.status || !strings.Contains(stdout+stderr, tt.want) || status != 0 && stdout != "" {
				t.Errorf("status %d, want %d and %q\nstdout: %s\nstderr: %s", status, tt.status, tt.want, stdout, stderr)
			}
		})
	}
}
