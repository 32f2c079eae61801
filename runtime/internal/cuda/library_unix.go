//go:build unix

package cuda

import "github.com/ebitengine/purego"

func openDriverLibrary() (lookUp func(name string) (uintptr, error), err error) {
	library, err := purego.Dlopen("libcuda.so.1", purego.RTLD_NOW|purego.RTLD_LOCAL)
	return func(name string) (uintptr, error) { return purego.Dlsym(library, name) }, err
}
