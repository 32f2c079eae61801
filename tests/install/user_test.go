package install

import (
	"crypto/sha256"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"ninferkit/internal/fixture"
	"ninferkit/tests/internal/program"
)

// A user has the programs, and a folder with nothing but a checkpoint and a text.
type user struct {
	t        *testing.T
	bin, dir string
	emulator []string
}

func newUser(t *testing.T, bin string, emulator ...string) user {
	u := user{t, bin, t.TempDir(), emulator}
	program.Copy(t, fixture.Path(t, "models", "tiny-dense"), filepath.Join(u.dir, "checkpoint"))
	program.Copy(t, fixture.Path(t, "reference", "tiny-dense", "heldout.txt"), filepath.Join(u.dir, "text.txt"))
	return u
}

func (u user) run(name string, args ...string) string {
	u.t.Helper()
	return program.Run(u.t, u.dir, slices.Concat(u.emulator, []string{filepath.Join(u.bin, name)}, args)...)
}

func (u user) checkVersions(platform string) {
	for _, name := range []string{"convert", "serve"} {
		got := u.run(name, "--version")
		if !strings.HasPrefix(got, name+" version "+version+" (ninferkit") || !strings.Contains(got, platform) {
			u.t.Errorf("%s --version prints %q", name, got)
		}
	}
}

// convert runs the command line of NInfer's users, whose template is not in the
// folder, and returns the artifact's SHA-256. method may be empty.
func (u user) convert(method string) string {
	args := strings.Fields(`--model checkpoint --recipe qwen3_6_27b_a8_mtp_q4q5 --components text,vision,mtp
		--resource chat_template.jinja=chat_templates/qwen3_6.jinja --proposal --proposal-rows 1024
		--name qwen3.6-27b --device cuda --out model.ninfer --force`)
	if method != "" {
		args = append(args, "--method", method)
	}
	if method == "grouped_gptq" {
		args = append(args, "--source", "calibration=model.stats")
	}
	u.run("convert", args...)
	artifact := program.Read(u.t, u.dir, "model.ninfer")
	if !strings.Contains(artifact, program.Read(u.t, program.Root(u.t), "chat_templates", "qwen3_6.jinja")) {
		u.t.Error("the artifact lacks the built-in template")
	}
	return fmt.Sprintf("%x", sha256.Sum256([]byte(artifact)))
}

// smoke passes only if the model answers questions, names colours and drafts well.
func (u user) smoke() { u.run("serve", "smoke", "model.ninfer", "--threads", "1") }
