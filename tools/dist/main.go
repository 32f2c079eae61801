// Dist builds the release archives and their SHA256SUMS. Run it with `make dist`.
//
// The same source, version and Go toolchain give the same bytes, in any folder
// and at any time.
package main

import (
	"crypto/sha256"
	"flag"
	"fmt"
	"io/fs"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// contents holds files by their paths in an archive.
type contents map[string][]byte

func main() {
	log.SetFlags(0)
	version := flag.String("version", "", "the version in the archives' names")
	ldflags := flag.String("ldflags", "", "the linker's flags")
	out := flag.String("out", "dist", "the folder to write to")
	flag.Parse()
	if *version == "" || flag.NArg() == 0 {
		log.Fatal("usage: dist -version VERSION [-ldflags FLAGS] [-out FOLDER] OS/ARCH...")
	}
	if err := release(*out, *version, *ldflags, flag.Args()); err != nil {
		log.Fatal("dist: ", err)
	}
}

func release(out, version, ldflags string, platforms []string) error {
	if err := os.MkdirAll(out, 0o777); err != nil {
		return err
	}
	var sums []byte
	for _, platform := range platforms {
		goos, goarch, _ := strings.Cut(platform, "/")
		files, err := gather(goos, goarch, ldflags)
		if err != nil {
			return fmt.Errorf("%s: %w", platform, err)
		}
		folder := strings.Join([]string{"ninferkit", version, goos, goarch}, "-")
		name, pack := folder+".tar.gz", packTar
		if goos == "windows" {
			name, pack = folder+".zip", packZip
		}
		archive, err := pack(folder, files)
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		if err := os.WriteFile(filepath.Join(out, name), archive, 0o666); err != nil {
			return err
		}
		fmt.Println(filepath.Join(out, name))
		sums = fmt.Appendf(sums, "%x  %s\n", sha256.Sum256(archive), name)
	}
	return os.WriteFile(filepath.Join(out, "SHA256SUMS"), sums, 0o666)
}

// gather returns what the archive of one platform holds.
func gather(goos, goarch, ldflags string) (contents, error) {
	built, err := os.MkdirTemp("", "ninferkit-dist")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(built)

	// Whatever could change the code is set here, and not left to the environment.
	environment := append(os.Environ(), "GOOS="+goos, "GOARCH="+goarch, "CGO_ENABLED=0",
		"GOAMD64=v1", "GOARM64=v8.0", "GOEXPERIMENT=", "GOFLAGS=-trimpath -buildvcs=false")
	goCommand := func(args ...string) (string, error) {
		command := exec.Command("go", args...)
		command.Env, command.Stderr = environment, os.Stderr
		output, err := command.Output()
		return strings.TrimSpace(string(output)), err
	}
	if _, err := goCommand("build", "-ldflags", ldflags, "-o", built, "./cmd/..."); err != nil {
		return nil, err
	}

	files := contents{}
	if err := files.add("bin/", os.DirFS(built), "*"); err != nil {
		return nil, err
	}
	if err := files.add("", os.DirFS("."), "README.md", "LICENSE", "NOTICE", "docs/*.*", "recipes/recipe.schema.json"); err != nil {
		return nil, err
	}
	return files, files.addLicences(goCommand)
}

// add adds the files that match the patterns, each of which must match one.
func (c contents) add(prefix string, source fs.FS, patterns ...string) error {
	for _, pattern := range patterns {
		names, err := fs.Glob(source, pattern)
		if err != nil || len(names) == 0 {
			return fmt.Errorf("no file matches %s%s", prefix, pattern)
		}
		for _, name := range names {
			if c[prefix+name], err = fs.ReadFile(source, name); err != nil {
				return err
			}
		}
	}
	return nil
}
