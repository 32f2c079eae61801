package cli

import (
	"fmt"
	"runtime"
	"runtime/debug"
)

// version is set by the linker in the Makefile's builds.
var version string

// Version returns the version of this binary: the Makefile's, else the one that
// the Go toolchain stamped on it, else "devel".
func Version() string {
	if version != "" {
		return version
	}
	info, ok := debug.ReadBuildInfo()
	if !ok || info.Main.Version == "" || info.Main.Version == "(devel)" {
		return "devel"
	}
	return info.Main.Version
}

// longVersion names the project, since other programs are called convert and serve too.
func longVersion() string {
	return fmt.Sprintf("%s (ninferkit, %s %s/%s)", Version(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
}
