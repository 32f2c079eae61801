package install

import (
	"debug/buildinfo"
	"debug/elf"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"ninferkit/tests/internal/program"
)

// unpack unpacks a platform's archive with the system's tools, checks what it holds, and returns its bin folder.
func unpack(t *testing.T, dist, platform string) string {
	goos, goarch, _ := strings.Cut(platform, "/")
	name, suffix := "ninferkit-"+version+"-"+goos+"-"+goarch, ""
	if goos == "windows" {
		suffix = ".exe"
		program.Run(t, dist, "unzip", "-q", name+".zip")
	} else {
		program.Run(t, dist, "tar", "xzf", name+".tar.gz")
	}
	folder := filepath.Join(dist, name)
	for _, file := range []string{"LICENSE", "NOTICE", "README.md", "docs/install.md", "licenses/go/LICENSE"} {
		if _, err := os.Stat(filepath.Join(folder, file)); err != nil {
			t.Error(err)
		}
	}
	for _, command := range []string{"convert", "serve"} {
		info, err := buildinfo.ReadFile(filepath.Join(folder, "bin", command+suffix))
		program.Check(t, err)
		for key, value := range map[string]string{"GOOS": goos, "GOARCH": goarch, "CGO_ENABLED": "0"} {
			if !slices.Contains(info.Settings, debug.BuildSetting{Key: key, Value: value}) {
				t.Errorf("%s for %s was not built with %s=%s", command, platform, key, value)
			}
		}
		for _, module := range info.Deps {
			if files, _ := os.ReadDir(filepath.Join(folder, "licenses", module.Path)); len(files) == 0 {
				t.Errorf("%s links %s without its licence", name, module.Path)
			}
		}
	}
	return filepath.Join(folder, "bin")
}

// checkKernels checks that a program holds the GPU's kernels.
func checkKernels(t *testing.T, path string) {
	kernels := program.Read(t, program.Root(t), "runtime", "internal", "cuda", "kernels.fatbin")
	if !strings.Contains(program.Read(t, path), kernels) {
		t.Errorf("%s lacks the kernels", path)
	}
}

// checkLibraries holds the programs for Linux to what the Dockerfile's image and docs/install.md give them.
func checkLibraries(t *testing.T, bin string) {
	for name, allowed := range map[string][]string{"convert": nil, "serve": {"libc.so.6", "libdl.so.2", "libpthread.so.0"}} {
		file, err := elf.Open(filepath.Join(bin, name))
		program.Check(t, err)
		libraries, err := file.ImportedLibraries()
		program.Check(t, err)
		program.Check(t, file.Close())
		for _, library := range libraries {
			if !slices.Contains(allowed, library) {
				t.Errorf("%s needs %s", name, library)
			}
		}
	}
}
