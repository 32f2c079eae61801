package model_test

import (
	"errors"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"ninferkit/format"
	"ninferkit/internal/arch"
	"ninferkit/internal/fixture"
	"ninferkit/internal/media/mediatest"
	"ninferkit/internal/pipeline"
	"ninferkit/runtime/internal/backend"
	"ninferkit/runtime/internal/cpu"
	"ninferkit/runtime/internal/cuda"
	"ninferkit/runtime/internal/model"
)

func openTower(t *testing.T, path, device string, maxTokens int) *model.Vision {
	t.Helper()
	check := func(err error) {
		t.Helper()
		if errors.Is(err, cuda.ErrUnavailable) {
			fixture.NoGPU(t, err)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	file, err := format.Open(path)
	check(err)
	t.Cleanup(func() { check(file.Close()) })
	config, err := arch.FromArtifact(file.Directory().Components)
	check(err)
	var b backend.Backend
	if limits := model.VisionLimits(config, maxTokens); device == "cuda" {
		b, err = cuda.New(limits, cuda.Options{})
	} else {
		b, err = cpu.New(limits, cpu.Options{Exact: device == "exact"})
	}
	check(err)
	t.Cleanup(func() { check(b.Close()) })
	tower, err := model.LoadVision(t.Context(), file, config, b)
	check(err)
	return tower
}

func encode(t *testing.T, tower *model.Vision, patches []float32, rows, columns int) []float32 {
	t.Helper()
	embeddings, err := tower.Encode(patches, rows, columns)
	if err != nil {
		t.Fatal(err)
	}
	return embeddings
}

// checkTensor allows the exact path 1e-3 in any value, and 16-bit operands 2% of the whole.
func checkTensor(t *testing.T, device, name string, want, got []float32) {
	t.Helper()
	if len(got) != len(want) {
		t.Fatalf("%s has %d values, want %d", name, len(got), len(want))
	}
	var largest, errorSquares, squares float64
	for i, value := range want {
		difference := math.Abs(float64(got[i] - value))
		largest, errorSquares, squares = max(largest, difference), errorSquares+difference*difference, squares+float64(value*value)
	}
	relative := math.Sqrt(errorSquares / squares)
	t.Logf("%s: largest difference %.2g, relative error %.2g", name, largest, relative)
	if ok := relative < 0.02 && (device != "exact" || largest <= 1e-3); !ok {
		t.Errorf("%s is too far from the reference", name)
	}
}

func TestVisionMatchesTransformers(t *testing.T) {
	for _, name := range mediatest.Models {
		artifact := mediatest.Artifact(t, name, false)
		for _, device := range []string{"exact", "cpu", "cuda"} {
			t.Run(device+"/"+name, func(t *testing.T) {
				tower := openTower(t, artifact, device, 36)
				for _, c := range mediatest.Recorded(t, name) {
					grid, pixels := mediatest.Tensor[int32](t, c, "grid_thw"), mediatest.Tensor[float32](t, c, "pixel_values")
					var hidden, embeddings []float32
					for pair := range slices.Chunk(pixels, len(pixels)/int(grid[0])) {
						embeddings = append(embeddings, encode(t, tower, pair, int(grid[1]), int(grid[2]))...)
						stream, err := tower.Residual(int(grid[1] * grid[2]))
						if err != nil {
							t.Fatal(err)
						}
						hidden = append(hidden, stream...)
					}
					checkTensor(t, device, c.Name+" hidden", mediatest.Tensor[float32](t, c, "vision_hidden"), hidden)
					checkTensor(t, device, c.Name+" embeddings", mediatest.Tensor[float32](t, c, "vision_embeddings"), embeddings)
				}
			})
		}
	}
}

// The image spans many pages of the cache and two batches of the merger, and a larger one came before it.
func TestLargeImageMatchesTheExactPath(t *testing.T) {
	const rows, columns, patch = 46, 46, 1536
	artifact := mediatest.Artifact(t, "tiny-dense", true)
	source := mediatest.Tensor[float32](t, mediatest.Recorded(t, "tiny-dense")[0], "pixel_values")
	pixels := slices.Repeat(source, (rows+2)*columns*patch/len(source)+1)
	exact := openTower(t, artifact, "exact", rows*columns/4)
	want := encode(t, exact, pixels[:rows*columns*patch], rows, columns)
	for _, device := range []string{"cpu", "cuda"} {
		t.Run(device, func(t *testing.T) {
			tower := openTower(t, artifact, device, 600)
			encode(t, tower, pixels[patch:][:(rows+2)*columns*patch], rows+2, columns)
			got := encode(t, tower, pixels[:rows*columns*patch], rows, columns)
			checkTensor(t, device, "all embeddings", want, got)
			checkTensor(t, device, "the last embedding", want[len(want)-128:], got[len(got)-128:])
		})
	}
}

func TestVisionRefusesPatchesThatAreNoGrid(t *testing.T) {
	tower := openTower(t, mediatest.Artifact(t, "tiny-dense", false), "cpu", 4)
	for _, tt := range []struct {
		patches, rows, columns int
		want                   string
	}{{6, 3, 2, "squares of 2x2"}, {0, 0, 2, "squares of 2x2"}, {3, 2, 2, "are not 2x2 patches"}} {
		if _, err := tower.Encode(make([]float32, tt.patches*1536), tt.rows, tt.columns); err == nil || !strings.Contains(err.Error(), tt.want) {
			t.Errorf("%d patches as %dx%d: got %v, want %q", tt.patches, tt.rows, tt.columns, err, tt.want)
		}
	}
}

// realTower converts one random block of Qwen3.6's tower, in front of a tiny text model.
func realTower(t *testing.T) string {
	t.Helper()
	config, err := os.ReadFile(fixture.Path(t, "models", "tiny-dense", "config.json"))
	if err != nil {
		t.Fatal(err)
	}
	widened := strings.NewReplacer(`"depth": 2`, `"depth": 1`, `"hidden_size": 144`, `"hidden_size": 1152`, `"num_heads": 2`, `"num_heads": 16`,
		`"intermediate_size": 208`, `"intermediate_size": 4304`, `"num_position_embeddings": 49`, `"num_position_embeddings": 2304`).Replace(string(config))
	path := filepath.Join(t.TempDir(), "config.json")
	if err := os.WriteFile(path, []byte(widened), 0o600); err != nil {
		t.Fatal(err)
	}
	options := pipeline.Options{Model: "synth:" + path, Recipe: "qwen3_6_27b", Components: []string{"text", "vision"}, Out: path + ".ninfer"}
	if _, err := pipeline.Convert(t.Context(), options); err != nil {
		t.Fatal(err)
	}
	return options.Out
}

func TestVisionAtRealWidths(t *testing.T) {
	artifact, c := realTower(t), mediatest.Recorded(t, "tiny-dense")[0]
	pixels := slices.Repeat(mediatest.Tensor[float32](t, c, "pixel_values")[:8*1536], 10)
	want := encode(t, openTower(t, artifact, "exact", 20), pixels, 8, 10)
	for _, device := range []string{"cpu", "cuda"} {
		t.Run(device, func(t *testing.T) {
			small, large := openTower(t, artifact, device, 20), openTower(t, artifact, device, 8192)
			checkTensor(t, device, "embeddings", want, encode(t, large, pixels, 8, 10))
			buffers := large.Allocated() - small.Allocated()
			t.Logf("32,768 patches take %d MiB", buffers>>20)
			if device == "cuda" && buffers > 2<<30 { // the CPU only reserves addresses, and touches what an image needs
				t.Error("want at most 2 GiB")
			}
		})
	}
}
