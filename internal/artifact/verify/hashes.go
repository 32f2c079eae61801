package verify

import (
	"encoding/json"
	"fmt"
	"slices"

	"ninferkit/format"
	"ninferkit/internal/artifact"
)

// A report is the part of a conversion report that identifies its artifact.
// NInfer's reports have the same members but no hashes.
type report struct {
	ArtifactID string `json:"artifact_id"`
	Files      []struct {
		PayloadBytes int64 `json:"payload_bytes"`
		SHA256       string
	}
	Methods, Resources, Auxiliaries []struct{ Object, SHA256 string }
}

func (r *report) hasHashes() bool { return r.Files[0].SHA256 != "" }

func (v *verifier) readReport() {
	if v.Report == nil || v.NoHashes {
		return
	}
	r := new(report)
	switch err := artifact.DecodeReport(v.Report, r); {
	case err != nil:
		v.fail(checkReport, 0, "the report is unreadable: %v", err)
	case r.ArtifactID == "" || len(r.Files) == 0:
		v.fail(checkReport, 0, "this is not a conversion report: it has no artifact_id or no files")
	case r.ArtifactID != v.file.Stored.ID().String():
		v.fail(checkReport, 0, "the report is of artifact %s, but this is %s; they are from different conversions", r.ArtifactID, v.file.Stored.ID())
	case len(r.Files) != len(v.file.Files):
		v.fail(checkReport, 0, "the report lists %s, and the artifact %d", count(len(r.Files), "file"), len(v.file.Files))
	default:
		v.report = r
	}
}

// compareID derives the id as the converter does. That makes it a checksum of
// the directory and every object, which needs no report.
func (v *verifier) compareID() (Status, string) {
	var digests []format.Digest
	for _, o := range v.file.Objects {
		digest, ok := v.objectSums[o.ID]
		if !ok {
			return Skipped, "not every object could be read"
		}
		digests = append(digests, digest)
	}
	stored, derived := v.file.Stored.ID(), v.file.Stored.Layout().ID(digests)
	if stored != derived {
		var provenance struct{ Converter any }
		if json.Unmarshal(v.file.Provenance, &provenance) != nil || provenance.Converter != "ninferkit" {
			return Skipped, "another converter wrote it, so its id is not a hash"
		}
		v.fail(checkID, 0, "the header has %s, but the contents give %s; the file has changed since it was written", stored, derived)
	}
	return Passed, fmt.Sprintf("%s is the hash of the directory and the objects", stored)
}

func (v *verifier) compareReport() (Status, string) {
	r := v.report
	if r == nil {
		return Skipped, "there is no conversion report to compare with"
	}
	for i, file := range r.Files {
		if have := v.file.Files[i].PayloadBytes; have != file.PayloadBytes {
			v.fail(checkReport, 0, "file %d has %d bytes of payload, but the report says %d", i, have, file.PayloadBytes)
		}
	}
	if !r.hasHashes() {
		return Passed, "the id and the sizes agree; the report has no hashes"
	}
	objects := slices.Concat(r.Resources, r.Methods, r.Auxiliaries)
	for _, o := range objects {
		if v.file.Object(o.Object) == nil {
			v.fail(checkReport, 0, "the report has object %q, which the artifact lacks", o.Object)
		} else if sum, ok := v.objectSums[o.Object]; ok && sum.String() != o.SHA256 {
			v.fail(checkReport, 0, "%s does not have the report's SHA-256", v.describe(o.Object, -1))
		}
	}
	for i, file := range r.Files {
		name := v.file.Files[i].Path
		if i == 0 {
			name = v.file.Name
		}
		if sum, ok := v.fileSums[i]; !ok {
			v.fail(checkReport, 0, "%s could not be read", name)
		} else if sum.String() != file.SHA256 {
			v.fail(checkReport, 0, "%s has SHA-256 %s, but the report says %s", name, sum, file.SHA256)
		}
	}
	return Passed, fmt.Sprintf("%s and %s have their SHA-256", count(len(r.Files), "file"), count(len(objects), "object"))
}
