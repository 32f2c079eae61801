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

// maxFileBytes has room for thousands of results.
const maxFileBytes = 4 << 20

// Read returns the results in a file, which holds one or a list of them.
func Read(path string) ([]Result, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxFileBytes))
	if err != nil {
		return nil, err
	}
	if data = bytes.TrimSpace(data); !bytes.HasPrefix(data, []byte("[")) {
		data = slices.Concat([]byte("["), data, []byte("]"))
	}
	var results []Result
	if err := json.Unmarshal(data, &results); err != nil {
		return nil, fmt.Errorf("%s is not what `serve eval --json` writes: %w", path, err)
	}
	if len(results) == 0 || slices.ContainsFunc(results, func(r Result) bool { return r.Version != Version }) {
		return nil, fmt.Errorf("%s holds no result with eval_version %d; make one with `serve eval --json`", path, Version)
	}
	return results, nil
}

// Saved returns the results that lie beside an artifact, if they are of that id.
// Any others are of an earlier file of its name.
func Saved(artifact, id string) ([]Result, error) {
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
		return cli.WriteJSON(w, Add(results, result))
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
