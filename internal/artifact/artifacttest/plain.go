package artifacttest

import (
	"path/filepath"
	"testing"

	"ninferkit/internal/fixture"
	"ninferkit/internal/pipeline"
)

// Plain converts the text of a tiny checkpoint without loss, and returns the artifact's path.
func Plain(t testing.TB, model string) string {
	t.Helper()
	return Convert(t, pipeline.Options{Model: fixture.Path(t, "models", model), Recipe: "bf16", Out: filepath.Join(t.TempDir(), "bf16.ninfer")})
}
