// Package mediatest gives tests the reference cases that hold an image or a video,
// and artifacts that can answer them.
package mediatest

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"ninferkit/internal/checkpoint"
	"ninferkit/internal/fixture"
	"ninferkit/internal/media"
	"ninferkit/internal/pipeline"
	"ninferkit/internal/tokenizer"
	"ninferkit/runtime/engine"
)

// Models are the tiny checkpoints that have a vision tower.
var Models = []string{"tiny-dense", "tiny-moe"}

// Case is a conversation with one image or video, and what transformers made of it.
type Case struct {
	Name, Kind, Prompt string
	PromptIDs          []int32 `json:"prompt_ids"`
	OutputIDs          []int32 `json:"output_ids"`
	Messages           []struct{ Content json.RawMessage }

	Model   string
	StopIDs []int32
	kind    media.Kind
	files   []string
}

// Cases returns a model's cases that have media.
func Cases(t testing.TB, model string) []Case {
	t.Helper()
	var file struct {
		StopIDs []int32 `json:"stop_ids"`
		Cases   []Case
	}
	check(t, json.Unmarshal(read(t, "reference", model, "cases.json"), &file))
	var cases []Case
	for _, c := range file.Cases {
		var parts []struct {
			Image string
			Video []string
		}
		if len(c.Messages) == 0 || json.Unmarshal(c.Messages[0].Content, &parts) != nil {
			continue
		}
		c.Model, c.StopIDs = model, file.StopIDs
		for _, part := range parts {
			if part.Image != "" {
				c.kind, c.files = media.Image, []string{part.Image}
			} else if part.Video != nil {
				c.kind, c.files = media.Video, part.Video
			}
		}
		if c.files != nil {
			cases = append(cases, c)
		}
	}
	return cases
}

// Recorded returns the cases whose tensors are stored: an image, a resized one and a video.
func Recorded(t testing.TB, model string) []Case {
	t.Helper()
	header := read(t, "reference", model, "tensors.safetensors")
	cases := slices.DeleteFunc(Cases(t, model), func(c Case) bool { return !bytes.Contains(header, []byte(`"`+c.Name+`/pixel_values"`)) })
	if len(cases) != 3 {
		t.Fatalf("%s has tensors for %d cases with media, want 3", model, len(cases))
	}
	return cases
}

// Item returns the case's file. A video's frames are packed without loss, two to a second.
func (c Case) Item(t testing.TB) media.Item {
	t.Helper()
	var data []byte
	for _, name := range c.files {
		data = append(data, read(t, "reference", c.Model, name)...)
	}
	if c.kind == media.Video {
		data = FFmpeg(t, data, "clip.mov", "-f", "image2pipe", "-framerate", "2", "-i", "pipe:0", "-c", "copy")
	}
	return media.Item{Kind: c.kind, Data: data}
}

// Expand returns the case's prompt as the server would hand it to the engine.
func (c Case) Expand(t testing.TB) *media.Prompt {
	t.Helper()
	processor, tokens := Processor(t, c.Model, media.Limits{})
	prompt, err := processor.Expand(t.Context(), tokens.Encode(c.Prompt), []media.Item{c.Item(t)})
	check(t, err)
	return prompt
}

// Media returns what goes with the case's PromptIDs. It needs no ffmpeg, which a
// machine for GPU tests may lack: it cuts a video's frames as images, and pairs them.
func (c Case) Media(t testing.TB) (pieces []engine.Media) {
	t.Helper()
	const plane = 16 * 16 // the values of one channel and frame of a patch
	processor, tokens := Processor(t, c.Model, media.Limits{})
	placeholder, end := tokens.Encode("<|" + string(c.kind) + "_pad|>")[0], 0
	for i, name := range c.files {
		item := media.Item{Kind: media.Image, Data: read(t, "reference", c.Model, name)}
		prompt, err := processor.Expand(t.Context(), tokens.Encode("<|image_pad|>"), []media.Item{item})
		check(t, err)
		frame := prompt.Media[0]
		if i%2 == 0 {
			frame.At = end + slices.Index(c.PromptIDs[end:], placeholder)
			pieces, end = append(pieces, frame), frame.At+len(prompt.Tokens)
			continue
		}
		for at := plane; at < len(frame.Patches); at += 2 * plane {
			copy(pieces[i/2].Patches[at:at+plane], frame.Patches[at:])
		}
	}
	return pieces
}

// Artifact converts a tiny checkpoint with its vision tower, its trained drafters and a
// proposal head, by its official recipe if quantized and else in BF16.
func Artifact(t testing.TB, model string, quantized bool) string {
	t.Helper()
	options := pipeline.Options{
		Model: fixture.Path(t, "models", model), Recipe: "qwen3_6_27b_a8_mtp_q4q5", Components: []string{"text", "vision", "mtp"},
		Proposal: true, ProposalRows: 1024, Out: filepath.Join(t.TempDir(), model+".ninfer"),
	}
	if model == "tiny-moe" {
		options.Recipe, options.Components = "qwen3_6_35b_a3b", append(options.Components, "dflash")
		options.Sources = map[string]string{"dflash": fixture.Path(t, "models", "tiny-moe-dflash")}
	}
	if !quantized {
		options.Recipe = "bf16"
	}
	_, err := pipeline.Convert(t.Context(), options)
	check(t, err)
	return options.Out
}

// Tensor returns one of the stored tensors of a case, flat.
func Tensor[T int32 | float32](t testing.TB, c Case, field string) []T {
	t.Helper()
	file, err := checkpoint.Open(fixture.Path(t, "reference", c.Model, "tensors.safetensors"))
	check(t, err)
	defer file.Close()
	_, err = file.Load(t.Context(), []string{c.Name + "/" + field})
	check(t, err)
	stored, err := file.Tensor(c.Name + "/" + field)
	check(t, err)
	values := make([]T, stored.Data.Size()/4)
	check(t, binary.Read(stored.Data, binary.LittleEndian, values))
	return values
}

// Processor loads the processor and the tokenizer of a tiny checkpoint.
func Processor(t testing.TB, model string, limits media.Limits) (*media.Processor, *tokenizer.Tokenizer) {
	t.Helper()
	tokens, err := tokenizer.Load(read(t, "models", model, "tokenizer.json"), read(t, "models", model, "tokenizer_config.json"))
	check(t, err)
	processor, err := media.Load(func(name string) ([]byte, error) { return read(t, "models", model, name), nil }, tokens, limits)
	check(t, err)
	return processor, tokens
}

// FFmpeg returns the file of that name which ffmpeg makes. It skips the test if there is no ffmpeg.
func FFmpeg(t testing.TB, stdin []byte, name string, args ...string) []byte {
	t.Helper()
	if _, err := exec.LookPath("ffmpeg"); err != nil {
		t.Skip("ffmpeg is not on PATH, and videos need it")
	}
	path := filepath.Join(t.TempDir(), name)
	command := exec.CommandContext(t.Context(), "ffmpeg", slices.Concat([]string{"-loglevel", "error"}, args, []string{path})...)
	command.Stdin = bytes.NewReader(stdin)
	if output, err := command.CombinedOutput(); err != nil {
		t.Fatalf("ffmpeg: %v: %s", err, output)
	}
	data, err := os.ReadFile(path)
	check(t, err)
	return data
}

func read(t testing.TB, elem ...string) []byte {
	t.Helper()
	data, err := os.ReadFile(fixture.Path(t, elem...))
	check(t, err)
	return data
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
