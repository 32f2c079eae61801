package media_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"image"
	"image/color"
	"image/png"
	"math"
	"slices"
	"strings"
	"testing"

	"ninferkit/internal/fixture/budget"
	"ninferkit/internal/media"
	"ninferkit/internal/media/mediatest"
)

func TestPromptsMatchTransformers(t *testing.T) {
	for _, model := range mediatest.Models {
		for _, c := range mediatest.Recorded(t, model) {
			t.Run(model+"/"+c.Name, func(t *testing.T) {
				prompt := c.Expand(t)
				if !slices.Equal(prompt.Tokens, c.PromptIDs) {
					t.Errorf("tokens = %v, want %v", prompt.Tokens, c.PromptIDs)
				}
				var got []float32
				for _, piece := range prompt.Media {
					got = append(got, piece.Patches...)
					if before, at := c.PromptIDs[piece.At-1], c.PromptIDs[piece.At:]; before == at[0] || at[0] != at[piece.Rows*piece.Columns/4-1] {
						t.Errorf("no run of placeholders starts at %d", piece.At)
					}
				}
				grid := []int32{int32(len(prompt.Media)), int32(prompt.Media[0].Rows), int32(prompt.Media[0].Columns)}
				if want := mediatest.Tensor[int32](t, c, "grid_thw"); !slices.Equal(grid, want) {
					t.Fatalf("grid = %v, want %v", grid, want)
				}
				differing := 0
				for i, want := range mediatest.Tensor[float32](t, c, "pixel_values") {
					if math.Abs(float64(got[i]-want)) > 1e-6 {
						differing++
					}
				}
				if differing > 0 {
					t.Errorf("%d of %d pixel values differ", differing, len(got))
				}
			})
		}
	}
}

func picture(width, height int, at func(x, y int) color.NRGBA) *image.NRGBA {
	m := image.NewNRGBA(image.Rect(0, 0, width, height))
	for i := range width * height {
		m.SetNRGBA(i%width, i/width, at(i%width, i/width))
	}
	return m
}

// plain is 64 pixels high.
func plain(width int, c color.NRGBA) *image.NRGBA {
	return picture(width, 64, func(int, int) color.NRGBA { return c })
}

func encodePNG(t *testing.T, m image.Image) []byte {
	t.Helper()
	var file bytes.Buffer
	if err := png.Encode(&file, m); err != nil {
		t.Fatal(err)
	}
	return file.Bytes()
}

func pngChunk(kind string, data []byte) []byte {
	chunk := slices.Concat(binary.BigEndian.AppendUint32(nil, uint32(len(data))), []byte(kind), data)
	return binary.BigEndian.AppendUint32(chunk, crc32.ChecksumIEEE(chunk[4:]))
}

// pngHeader is a file that declares a size and ends before its pixels.
func pngHeader(width, height uint32) []byte {
	size := binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(nil, width), height)
	return slices.Concat([]byte("\x89PNG\r\n\x1a\n"), pngChunk("IHDR", append(size, 8, 2, 0, 0, 0)), pngChunk("IDAT", nil))
}

// expand shows the items to tiny-dense, each followed by a full stop.
func expand(t *testing.T, limits media.Limits, items ...media.Item) (*media.Prompt, string, error) {
	t.Helper()
	processor, tokens := mediatest.Processor(t, "tiny-dense", limits)
	var text strings.Builder
	for _, item := range items {
		text.WriteString("<|" + string(item.Kind) + "_pad|>.")
	}
	prompt, err := processor.Expand(t.Context(), tokens.Encode(text.String()), items)
	if err != nil {
		return nil, "", err
	}
	return prompt, tokens.Decode(prompt.Tokens), nil
}

func still(data []byte) media.Item { return media.Item{Kind: media.Image, Data: data} }

func TestSeveralImagesKeepTheirPlaces(t *testing.T) {
	prompt, text, err := expand(t, media.Limits{}, still(encodePNG(t, plain(64, red))), still(encodePNG(t, plain(96, blue))))
	if err != nil {
		t.Fatal(err)
	}
	if want := strings.Repeat("<|image_pad|>", 4) + "." + strings.Repeat("<|image_pad|>", 6) + "."; text != want {
		t.Errorf("the prompt is %s, want %s", text, want)
	}
	if first, second := prompt.Media[0], prompt.Media[1]; first.At != 0 || second.At != 5 || first.Patches[0] <= second.Patches[0] {
		t.Errorf("the images are at %d and %d, want the red one at 0 and the blue one at 5", first.At, second.At)
	}
	for n, want := range []int{0, 4, 5, 11, 12} {
		if got := prompt.Length(n); got != want {
			t.Errorf("Length(%d) = %d, want %d", n, got, want)
		}
	}
}

func TestBadImagesAreRefused(t *testing.T) {
	if !budget.Capped(t, 128<<20) {
		return
	}
	whole := encodePNG(t, plain(64, red))
	tests := []struct {
		name   string
		images [][]byte
		want   error
		says   string
	}{
		{"not an image", [][]byte{[]byte("hello")}, media.ErrInvalid, "PNG, JPEG, WebP or GIF"},
		{"cut short", [][]byte{whole, whole[:len(whole)/2]}, media.ErrInvalid, "part 2"},
		{"too many pixels, by its header", [][]byte{pngHeader(100000, 100000)}, media.ErrBudget, "100000x100000"},
		{"too narrow", [][]byte{pngHeader(201, 1)}, media.ErrInvalid, "200 times"},
		{"over the prompt's budget, by their headers", slices.Repeat([][]byte{pngHeader(192, 192)}, 3), media.ErrBudget, "108 tokens"},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			var items []media.Item
			for _, data := range tt.images {
				items = append(items, still(data))
			}
			if _, _, err := expand(t, media.Limits{MaxContext: 100}, items...); !errors.Is(err, tt.want) || !strings.Contains(err.Error(), tt.says) {
				t.Errorf("got %v, want %q with %q", err, tt.want, tt.says)
			}
		})
	}
}

func TestPlaceholdersMustMatchTheItems(t *testing.T) {
	processor, tokens := mediatest.Processor(t, "tiny-dense", media.Limits{})
	for _, text := range []string{"none", "<|video_pad|>", "<|image_pad|><|image_pad|>"} {
		if _, err := processor.Expand(t.Context(), tokens.Encode(text), []media.Item{still(nil)}); err == nil || !strings.Contains(err.Error(), "template") {
			t.Errorf("%s for one image: got %v, want an error about the template", text, err)
		}
	}
}

func TestUnusablePreprocessorFilesAreRefused(t *testing.T) {
	_, tokens := mediatest.Processor(t, "tiny-dense", media.Limits{})
	const sizes = `"patch_size":16,"merge_size":2,"temporal_patch_size":2`
	for file, says := range map[string]string{
		`{"patch_size":1000000}`: "patch_size",
		`{` + sizes + `}`:        "shortest_edge",
		`{` + sizes + `,"size":{"shortest_edge":1,"longest_edge":2}}`: "image_mean",
	} {
		_, err := media.Load(func(string) ([]byte, error) { return []byte(file), nil }, tokens, media.Limits{})
		if err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("%s: got %v, want an error about %s", file, err, says)
		}
	}
}

func expanding(t testing.TB) func(scale int) func() {
	processor, tokens := mediatest.Processor(t, "tiny-dense", media.Limits{MaxContext: media.MaxPromptTokens})
	return func(scale int) func() {
		var file bytes.Buffer
		if err := png.Encode(&file, image.NewGray(image.Rect(0, 0, 300, 250*scale))); err != nil {
			t.Fatal(err)
		}
		return func() {
			if _, err := processor.Expand(t.Context(), tokens.Encode("<|image_pad|>"), []media.Item{still(file.Bytes())}); err != nil {
				t.Fatal(err)
			}
		}
	}
}

func TestMemoryGrowsInProportion(t *testing.T) { budget.Proportional(t, expanding(t)) }
func BenchmarkScaleImage(b *testing.B)         { budget.Scale(b, expanding(b)) }
