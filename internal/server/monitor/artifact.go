package monitor

import (
	"cmp"
	"encoding/json"
	"slices"

	"ninferkit/format"
)

// maxProvenanceBytes keeps a stranger's artifact from swelling every poll.
const maxProvenanceBytes = 16 << 10

// Artifact says how an artifact was made.
type Artifact struct {
	ID         string          `json:"id"`
	Provenance json.RawMessage `json:"provenance"` // null if it is too long
	Components []string        `json:"components"`
	Formats    []FormatUse     `json:"formats"` // the largest first
}

// FormatUse sums up the tensors that are stored in one format.
type FormatUse struct {
	Format  string `json:"format"`
	Tensors int    `json:"tensors"`
	Values  int64  `json:"values"`
	Bytes   int64  `json:"bytes"`
}

// ReadArtifact describes the artifact at path from its directory.
func ReadArtifact(path string) (Artifact, error) {
	file, err := format.Open(path)
	if err != nil {
		return Artifact{}, err
	}
	defer file.Close()
	directory, a := file.Directory(), Artifact{ID: file.ID().String()}
	if len(directory.Provenance) <= maxProvenanceBytes {
		a.Provenance = slices.Clone(directory.Provenance)
	}
	for _, component := range directory.Components {
		a.Components = append(a.Components, component.Name)
	}
	for _, object := range directory.Objects {
		if object.Kind != format.KindTensor {
			continue
		}
		name := string(object.Format)
		i := slices.IndexFunc(a.Formats, func(use FormatUse) bool { return use.Format == name })
		if i < 0 {
			i, a.Formats = len(a.Formats), append(a.Formats, FormatUse{Format: name})
		}
		a.Formats[i].Tensors++
		a.Formats[i].Values += object.Elements()
		a.Formats[i].Bytes += object.Bytes
	}
	slices.SortStableFunc(a.Formats, func(a, b FormatUse) int { return cmp.Compare(b.Bytes, a.Bytes) })
	return a, nil
}
