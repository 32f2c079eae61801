package evaluation

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"

	"ninferkit/internal/atomicfile"
	"ninferkit/internal/cli"
)

// Suffix makes the path of an artifact's saved results from its own.
const Suffix = ".eval.json"

// A result takes about 1 KB.
const (
	maxFileBytes = 4 << 20
	maxResults   = 1000
)

// Read returns the results in a file, which holds one or a list of them.
func Read(path string) ([]Result, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if err != nil {
		return nil, err
	}
	results, err := parse(data)
	if err != nil {
		return nil, fmt.Errorf("%s %w", path, err)
	}
	return results, nil
}

func parse(data []byte) (results []Result, err error) {
	if len(data) > maxFileBytes {
		return nil, fmt.Errorf("is longer than the limit of %d MiB; name a file that `serve eval --json` wrote", maxFileBytes>>20)
	}
	if data = bytes.TrimSpace(bytes.TrimPrefix(data, []byte("\ufeff"))); !bytes.HasPrefix(data, []byte("[")) {
		data = slices.Concat([]byte("["), data, []byte("]"))
	}
	var counted []struct{} // takes no memory, however many there are
	if json.Unmarshal(data, &counted) == nil && len(counted) > maxResults {
		return nil, fmt.Errorf("holds %d results, above the limit of %d; remove some", len(counted), maxResults)
	}
	if err := json.Unmarshal(data, &results); err != nil {
		return nil, fmt.Errorf("is not what `serve eval --json` writes: %w", err)
	}
	if len(results) == 0 || slices.ContainsFunc(results, func(r Result) bool { return r.Version != Version }) {
		return nil, fmt.Errorf("holds no result with eval_version %d; make one with `serve eval --json`", Version)
	}
	return results, nil
}

// Saved returns the results that lie beside an artifact, if they are of that id.
// Any others are of an earlier file of its name.
func Saved(artifact, id string) ([]Result, error) {
	// Nobody named this file, and opening a named pipe would block.
	if info, err := os.Stat(artifact + Suffix); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file; remove it", artifact+Suffix)
	}
	results, err := Read(artifact + Suffix)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return slices.DeleteFunc(results, func(r Result) bool { return r.Artifact.ID != id }), err
}

// Save adds a result to those beside its artifact.
func Save(artifact string, result Result) error {
	return atomicfile.Write(artifact+Suffix, func(w io.Writer) error {
		// Reading in here keeps what another evaluation saves at the same time.
		results, err := Saved(artifact, result.Artifact.ID)
		if err != nil {
			return err
		}
		if results = Add(results, result); len(results) > maxResults {
			return fmt.Errorf("%s is at its limit of %d results; remove some", artifact+Suffix, maxResults)
		}
		return cli.WriteJSON(w, results)
	})
}

// Add appends a result, or puts it in the place of the one that it repeats.
func Add(results []Result, result Result) []Result {
	i := slices.IndexFunc(results, func(r Result) bool {
		return r.Text.SHA256 == result.Text.SHA256 && r.Setup == result.Setup && r.referenceID() == result.referenceID()
	})
	if i < 0 {
		return append(results, result)
	}
	results[i] = result
	return results
}

func (r *Result) referenceID() string {
	if r.Comparison == nil {
		return ""
	}
	return r.Reference.ID
}
