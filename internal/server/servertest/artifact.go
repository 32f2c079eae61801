package servertest

import (
	"path/filepath"
	"testing"

	"ninferkit/internal/fixture"
	"ninferkit/internal/pipeline"
)

// ArtifactName is the public name of the model that [Artifact] makes.
const ArtifactName = "tiny-dense"

// Artifact converts the tiny checkpoint as Qwen3.6-27B is converted for
// publishing, with every component, and returns the file's path.
func Artifact(t testing.TB) string {
	t.Helper()
	out := filepath.Join(t.TempDir(), "tiny.ninfer")
	_, err := pipeline.Convert(t.Context(), pipeline.Options{
		Model:      fixture.Path(t, "models", "tiny-dense"),
		Recipe:     "qwen3_6_27b_a8_mtp_q4q5",
		Components: []string{"text", "vision", "mtp"},
		Resources:  map[string]string{"chat_template.jinja": fixture.Path(t, "..", "chat_templates", "qwen3_6.jinja")},
		Proposal:   true, ProposalRows: 512,
		Name: ArtifactName, Out: out,
	})
	if err != nil {
		t.Fatal(err)
	}
	return out
}
