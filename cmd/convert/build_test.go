package main

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	chattemplates "ninferkit/chat_templates"
	"ninferkit/format"
	"ninferkit/internal/checkpoint/hub/hubtest"
	"ninferkit/internal/cli"
	"ninferkit/internal/fixture"
)

func textOf(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func saveText(t *testing.T, path, text string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o666); err != nil {
		t.Fatal(err)
	}
}

func hashOf(t *testing.T, path string) string {
	t.Helper()
	return fmt.Sprintf("%x", sha256.Sum256([]byte(textOf(t, path))))
}

func wantAll(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("want %q in:\n%s", part, text)
		}
	}
}

// expect runs a command line in the current folder, and checks its status and what it says.
func expect(t *testing.T, line string, status int, parts ...string) {
	t.Helper()
	var output strings.Builder
	if got := cli.Run(t.Context(), newApp(&output, &output), strings.Fields("convert "+line)); got != status {
		t.Fatalf("%s: status %d, want %d\n%s", line, got, status, &output)
	}
	wantAll(t, output.String(), parts...)
}

// copyModel returns a new folder with the files of a tiny model.
func copyModel(t *testing.T, name string) string {
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS(fixture.Path(t, "models", name))); err != nil {
		t.Fatal(err)
	}
	return dir
}

func TestABuiltInRecipeIsAWholeCommand(t *testing.T) {
	// The recipe asks for 131,072 proposal rows, so the stand-in needs that many tokens.
	config := strings.Replace(textOf(t, fixture.Path(t, "models", "tiny-dense", "config.json")), `"vocab_size": 2048`, `"vocab_size": 131328`, 1)
	t.Chdir(t.TempDir())
	saveText(t, "config.json", strings.Replace(config, `"eos_token_id": 2000`, `"eos_token_id": 131200`, 1))
	saveText(t, "corpus.txt", "zebra zebra quartz")
	const name, published = "qwen3_6_27b_a8_mtpq4q5.ninfer", "jgamboa/Qwen3.6-27B-NInfer-4090"
	expect(t, "synth --config config.json --out standin", 0)
	expect(t, "--model standin --recipe qwen3_6_27b_a8_mtp_q4q5 --components text,vision,mtp --resource chat_template.jinja=qwen3_6 "+
		"--proposal --ranking corpus.txt --name qwen3.6-27b --out published/"+name, 0)
	hub := hubtest.Start(t)
	hub.Publish("Qwen/Qwen3.6-27B", "6a9e13bd", "standin")
	hub.Publish(published, "cd", "published")

	expect(t, "--recipe qwen3_6_27b_a8_mtp_q4q5", 0, "Wrote")
	const idBytes = 4 * 131072
	if read := hub.Requested(published, name); hashOf(t, name) != hashOf(t, "published/"+name) || read > 2*idBytes {
		t.Errorf("it is not the file that the flags give, or %d bytes of that were read", read)
	}
}

func TestTheSameInputsGiveTheSameFile(t *testing.T) {
	const line = "--recipe qwen3_6_27b_a8_mtp_q4q5 --components text,vision,mtp --proposal --proposal-rows 512 "
	hubtest.Start(t).Publish("org/tiny", "ab", fixture.Path(t, "models", "tiny-dense"))
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	build := func(t *testing.T, model, out, threads, godebug string) string {
		command := exec.CommandContext(t.Context(), self, append(strings.Fields(line), "--model", model, "--out", out, "--threads", threads)...)
		command.Dir, command.Env = t.TempDir(), append(os.Environ(), asProgram+"=1", "GODEBUG="+godebug)
		if output, err := command.CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, output)
		}
		return textOf(t, filepath.Join(command.Dir, out))
	}
	model := fixture.Path(t, "models", "tiny-dense")
	want := build(t, model, "a.ninfer", "1", "")
	for name, other := range map[string][4]string{
		"other folders and names": {copyModel(t, "tiny-dense"), "deeper/other.ninfer", "1", ""},
		"more threads":            {model, "a.ninfer", "7", ""},
		"no assembly":             {model, "a.ninfer", "1", "cpu.all=off"},
		"a Hub id":                {"org/tiny", "a.ninfer", "1", ""},
	} {
		if got := build(t, other[0], other[1], other[2], other[3]); got != want {
			t.Errorf("with %s the file differs", name)
		}
	}
	if strings.Contains(want, model) || strings.Contains(want, os.Getenv("HF_TOKEN")) {
		t.Error("the artifact holds a path or the token")
	}
}

// A fineTune is a recipe in the current folder and its three repositories.
type fineTune struct {
	*hubtest.Hub
	model, drafter, official string // their folders
}

const locking = "--recipe tune.yaml --lock tune.lock"

func publishFineTune(t *testing.T) fineTune {
	f := fineTune{hubtest.Start(t), copyModel(t, "tiny-moe"), copyModel(t, "tiny-moe-dflash"), copyModel(t, "tiny-moe")}
	saveText(t, f.model+"/chat_template.jinja", "{{ broken")
	saveText(t, f.model+"/README.md", "---\nlicense: other\nlicense_name: 'tune-1.0'\nlicense_link: https://example.org/terms\n---\n# Tune")
	saveText(t, f.model+"/NOTICE", "Tuned by ``` somebody.")
	saveText(t, f.official+"/README.md", "---\r\nlicense:\r\n- apache-2.0\r\n---\r\n")
	saveText(t, f.official+"/LICENSE.txt", "The official terms.")
	f.Publish("org/tune", "aa", f.model)
	f.Publish("lab/drafter", "bb", f.drafter)
	f.Publish("qwen/official", "cc", f.official)
	t.Chdir(t.TempDir())
	saveText(t, "tune.yaml", fmt.Sprintf(`version: 1
extends: qwen3_6_35b_a3b
build:
  model: {from: org/tune, revision: aa, sha256: {config.json: %s}}
  sources: {dflash: lab/drafter}
  components: [text, mtp, dflash]
  resources:
    tokenizer.json: {from: qwen/official/tokenizer.json@cc, sha256: %s}
    chat_template.jinja: {from: qwen/official/chat_template.jinja@cc, sha256: %s}
  proposal: {rows: 256, ranking: null}
  name: tune(1)
  out: out/tune.ninfer
`, hashOf(t, f.model+"/config.json"), hashOf(t, f.official+"/tokenizer.json"), hashOf(t, f.official+"/chat_template.jinja")))
	return f
}

func TestAPinnedFineTuneBuildsTwiceToOneHash(t *testing.T) {
	f := publishFineTune(t)
	expect(t, locking+" --model-card", 0, "lab/drafter states no licence", "NInfer")
	want, lock, readme := hashOf(t, "out/tune.ninfer"), textOf(t, "tune.lock"), textOf(t, "out/README.md")
	wantAll(t, lock, `"lock_version": 1`, want, `"commit": "bb000`, hashOf(t, f.drafter+"/model.safetensors"), hashOf(t, f.official+"/tokenizer.json"))

	t.Run("locked, from an empty cache", func(t *testing.T) {
		t.Setenv("HF_HUB_CACHE", t.TempDir())
		expect(t, locking+" --locked --threads 3 --out again/tune.ninfer", 0, "tune.lock matches")
		if hashOf(t, "again/tune.ninfer") != want || textOf(t, "tune.lock") != lock {
			t.Error("the artifact or the lock changed")
		}
	})
	t.Run("locked, with a local copy and a damaged cache", func(t *testing.T) {
		cached, _ := filepath.Glob(os.Getenv("HF_HUB_CACHE") + "/models--lab--drafter/snapshots/*/model.safetensors")
		sound := textOf(t, cached[0])
		saveText(t, cached[0], sound[:len(sound)-2]+"xx")
		expect(t, locking+" --locked --build --model "+f.model+" --out local/tune.ninfer", 0, "damaged; downloading it again", "tune.lock matches")
	})
	t.Run("--model alone switches the build off, and says so", func(t *testing.T) {
		expect(t, "--recipe tune.yaml --model "+f.official+" --out plain/m.ninfer", 0, "its pins are not used")
	})
	t.Run("the card", func(t *testing.T) {
		wantAll(t, readme, "---\nlicense: other\nlicense_name: tune-1.0\n", "base_model: org/tune\n", "# tune(1)\n", want,
			"| resource chat_template.jinja, resource tokenizer.json | apache-2.0 |", "The official terms.", "``````text\nTuned by ``` somebody.\n``````",
			"| source dflash | not stated |", "serve tune.ninfer --spec mtp --draft-tokens 3 --lm-head-draft\n", "--name 'tune(1)'")
		if sums := textOf(t, "out/SHA256SUMS"); sums != want+"  tune.ninfer\n" {
			t.Errorf("SHA256SUMS: %q", sums)
		}
	})
	t.Run("the card's command rebuilds it", func(t *testing.T) {
		t.Chdir(t.TempDir())
		block := func(start string) string {
			return regexp.MustCompile("(?s)```" + start + "(.*?)```").FindStringSubmatch(readme)[1]
		}
		saveText(t, "tune.yaml", block("yaml\n"))
		expect(t, strings.NewReplacer("\\\n", "", "'", "").Replace(block("sh\nconvert")), 0)
		if hashOf(t, "tune.ninfer") != want {
			t.Error("it gives another file")
		}
	})
}

func TestLockedNamesEachDrift(t *testing.T) {
	f := publishFineTune(t)
	expect(t, locking+" --locked", 1, "build once without --locked")
	expect(t, locking+" --out first/tune.ninfer", 0)
	lock, recipe, weights := textOf(t, "tune.lock"), textOf(t, "tune.yaml"), textOf(t, f.drafter+"/model.safetensors")
	edit := func(path, old, with string) func() {
		return func() { saveText(t, path, strings.Replace(textOf(t, path), old, with, 1)) }
	}
	tests := []struct {
		name   string
		change func()
		flags  string
		want   []string
	}{
		{"settings", func() {}, "--name other --components text,mtp --proposal=false",
			[]string{"--name is other, and the lock has tune(1)", "--components is text,mtp", "--proposal-rows is 0", "source dflash is in the lock, and not in this build"}},
		{"a rule", edit("tune.yaml", "build:", "rules: [{match: text/output_head, format: q8_g32_fp16}]\nbuild:"), "", []string{"the hash of the recipe's rules"}},
		{"a resource", func() {}, "--resource chat_template.jinja=builtin:qwen3_8", []string{"resource chat_template.jinja: the SHA-256"}},
		{"a pinned resource", edit("tune.yaml", "qwen/official/chat_template.jinja@cc", "org/tune/config.json"), "", []string{"tune.yaml:9:", "but is pinned to"}},
		{"a pin of no file", edit("tune.yaml", "{config.json:", "{absent.json:"), "", []string{"absent.json is pinned, but there is no such file"}},
		{"the output", edit("tune.lock", hashOf(t, "first/tune.ninfer"), "0"), "", []string{"the SHA-256 of tune.ninfer is", "the inputs are the same"}},
		{"a lock from the future", edit("tune.lock", `"lock_version": 1`, `"lock_version": 2`), "", []string{"use a newer release"}},
		{"a branch that moved", func() {
			saveText(t, f.drafter+"/model.safetensors", weights[:len(weights)-2]+"\x01\x3c")
			f.Publish("lab/drafter", "dd", f.drafter)
		}, "", []string{"source dflash: the revision is lab/drafter@dd", "source dflash: the SHA-256 of model.safetensors"}},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			saveText(t, "tune.lock", lock)
			saveText(t, "tune.yaml", recipe)
			tt.change()
			expect(t, locking+" --locked "+tt.flags, 1, tt.want...)
			if _, err := os.Stat("out"); err == nil {
				t.Error("something was published")
			}
		})
	}
}

func TestAFlagSuppliesWhatABuildRequires(t *testing.T) {
	moe := fixture.Path(t, "models", "tiny-moe")
	hubtest.Start(t).Publish("Qwen/Qwen3.6-35B-A3B", "cc", moe)
	line := "--recipe ornith_1_5_35b_a3b --proposal=false --model " + moe + " --source dflash=" + fixture.Path(t, "models", "tiny-moe-dflash")
	t.Chdir(t.TempDir())
	expect(t, "--recipe ornith_1_5_35b_a3b", 2, "missing --model (the BF16 checkpoint of Ornith-1.5-35B-A3B), --source dflash=CHECKPOINT (")
	expect(t, line+" --components text,mtp,dflash --resource chat_template.jinja=builtin:qwen3_8", 0)
	file, err := format.Open("ornith_1_5_35b_a3b.ninfer")
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	got, _ := file.Resource("text", "chat_template.jinja")
	want, _ := chattemplates.Builtin("qwen3_8")
	if d := file.Directory(); d.Name() != "ornith-1.5-35b-a3b" || len(d.Components) != 3 || d.Components[0].Proposal != nil || string(got) != string(want) {
		t.Errorf("name %q, components %v, or another template", d.Name(), d.Components)
	}
}

func TestKeepsTheUsersFiles(t *testing.T) {
	line := "--model " + fixture.Path(t, "models", "tiny-dense") + " --recipe bf16 --out m.ninfer "
	t.Chdir(t.TempDir())
	saveText(t, "README.md", "mine")
	expect(t, line+"--model-card", 1, "README.md", "--force")
	expect(t, line+"--lock README.md", 1, "not a lock file")
	expect(t, line+"--lock m.ninfer", 1, "are both m.ninfer")
	if entries, _ := os.ReadDir("."); len(entries) != 1 || textOf(t, "README.md") != "mine" {
		t.Errorf("the folder has %v", entries)
	}
	expect(t, line+"--model-card --force", 0)
	if readme := textOf(t, "README.md"); !strings.Contains(readme, "--model tiny-dense \\\n") || strings.Contains(readme, "testdata") {
		t.Errorf("a local model is not named by its folder alone:\n%s", readme)
	}
}

func TestLocksEachFileOfAnArtifactSource(t *testing.T) {
	line := "--model " + fixture.Path(t, "models", "tiny-dense") + " --recipe qwen3_8_27b_a8 "
	t.Chdir(t.TempDir())
	expect(t, line+"--out old/m.ninfer --max-file-bytes 1MiB", 0)
	hubtest.Start(t).Publish("org/old", "ab", "old")
	expect(t, line+"--source reference=old/m.ninfer --lock m.lock --out a/m.ninfer", 0)
	wantAll(t, textOf(t, "m.lock"), hashOf(t, "old/m.ninfer"), hashOf(t, "old/m.ninfer.part-0001"))
	expect(t, line+"--source reference=org/old/m.ninfer --lock m.lock --locked --model-card --out b/m.ninfer", 0, "m.lock matches")
	wantAll(t, textOf(t, "b/README.md"), "--source reference=org/old/m.ninfer@ab000")
}
