// Package install takes the last commit the way that a stranger would: it clones
// it, installs or packs it, and uses the result with the clone gone.
package install

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"ninferkit/tests/internal/program"
)

func needInstall(t *testing.T) {
	if os.Getenv("NINFER_TEST_INSTALL") == "" {
		t.Skip("builds for four platforms; run make test-install")
	}
	if runtime.GOOS != "linux" || runtime.GOARCH != "amd64" {
		t.Skip("the reference is the archive for Linux on amd64")
	}
}

const version = "v1.2.3"

// clone returns a new clone of a repository's last commit, tagged with the version.
func clone(t *testing.T, repository string) string {
	dir := filepath.Join(t.TempDir(), "a clone")
	program.Run(t, "", "git", "clone", "--quiet", "--no-tags", "file://"+repository, dir)
	program.Run(t, dir, "git", "tag", version)
	return dir
}

func TestInstall(t *testing.T) {
	needInstall(t)
	source, prefix := clone(t, program.Root(t)), filepath.Join(t.TempDir(), "my programs")
	program.Run(t, source, "make", "install", "PREFIX="+prefix)
	program.Run(t, source, "make", "install", "PREFIX="+prefix) // an upgrade

	t.Run("spares another convert", func(t *testing.T) {
		const script = "#!/bin/sh\necho ImageMagick\n"
		other := t.TempDir()
		program.Check(t, os.Mkdir(filepath.Join(other, "bin"), 0o777))
		program.Check(t, os.WriteFile(filepath.Join(other, "bin", "convert"), []byte(script), 0o777))
		output, err := exec.CommandContext(t.Context(), "make", "-C", source, "install", "PREFIX="+other).CombinedOutput()
		if err == nil || !strings.Contains(string(output), "is another program") {
			t.Errorf("make install: %v\n%s", err, output)
		}
		program.Run(t, source, "make", "install", "PREFIX="+other, "PROGRAM_PREFIX=ninferkit-")
		if program.Read(t, other, "bin", "convert") != script {
			t.Error("the other convert was replaced")
		}
		if got := program.Run(t, "", filepath.Join(other, "bin", "ninferkit-convert"), "completion", "fish"); !strings.Contains(got, "-c ninferkit-convert ") {
			t.Errorf("the completion is not for the installed name:\n%s", got)
		}
	})

	program.Check(t, os.RemoveAll(source))
	u := newUser(t, filepath.Join(prefix, "bin"))
	u.checkVersions("linux/amd64")
	u.convert("")
	u.smoke()
	checkKernels(t, filepath.Join(prefix, "bin", "serve"))
}

func TestArchives(t *testing.T) {
	needInstall(t)
	source := clone(t, program.Root(t))
	again := clone(t, source)
	program.Run(t, source, "make", "dist")
	dist := filepath.Join(t.TempDir(), "dist")
	program.Check(t, os.Rename(filepath.Join(source, "dist"), dist))
	program.Check(t, os.RemoveAll(source))
	program.Run(t, dist, "sha256sum", "--check", "--strict", "SHA256SUMS")

	t.Run("reproducible", func(t *testing.T) {
		program.Run(t, again, "env", "GOARM64=v9.0", "GOFLAGS=-tags=noasm", "TZ=Asia/Tokyo", "make", "dist")
		if got, want := program.Read(t, again, "dist", "SHA256SUMS"), program.Read(t, dist, "SHA256SUMS"); got != want {
			t.Errorf("another clone gives\n%swant\n%s", got, want)
		}
	})

	bin := map[string]string{}
	for _, platform := range []string{"linux/amd64", "windows/amd64", "linux/arm64", "darwin/arm64"} {
		bin[platform] = unpack(t, dist, platform)
	}
	checkKernels(t, filepath.Join(bin["linux/amd64"], "serve"))
	checkKernels(t, filepath.Join(bin["windows/amd64"], "serve.exe"))
	checkLibraries(t, bin["linux/amd64"])

	native := newUser(t, bin["linux/amd64"])
	native.checkVersions("linux/amd64")
	native.convert("")
	native.smoke()
	native.run("serve", "calibrate", "model.ninfer", "--text", "text.txt", "--max-tokens", "1024", "--out", "model.stats", "--device", "cpu")

	// Go fuses multiplications with additions on arm64, which would change the rounding.
	t.Run("arm64", func(t *testing.T) {
		emulator := qemu(t)
		for _, method := range []string{"", "grouped_search", "grouped_gptq"} {
			want := native.convert(method)
			t.Run(cmp.Or(method, "official"), func(t *testing.T) {
				t.Parallel()
				u := newUser(t, bin["linux/arm64"], emulator...)
				program.Copy(t, filepath.Join(native.dir, "model.stats"), filepath.Join(u.dir, "model.stats"))
				if got := u.convert(method); got != want {
					t.Errorf("the artifact's SHA-256 is %s, and on amd64 %s", got, want)
				}
				if method == "" {
					u.checkVersions("linux/arm64")
					u.smoke()
				}
			})
		}
	})
}

// qemu returns the command that runs a program for Linux on arm64.
func qemu(t *testing.T) []string {
	const libraries = "/usr/aarch64-linux-gnu"
	_, err := exec.LookPath("qemu-aarch64")
	if err == nil {
		_, err = os.Stat(libraries + "/lib/libc.so.6")
	}
	if err != nil {
		t.Fatalf("%v; install qemu-user and libc6-arm64-cross", err)
	}
	return []string{"qemu-aarch64", "-L", libraries}
}
