package media

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/semaphore"

	"ninferkit/internal/tokenizer"
	"ninferkit/runtime/engine"
)

const (
	// MaxPromptTokens is the most tokens that the media of one prompt may take.
	MaxPromptTokens = 32768

	// Decoding a large file takes hundreds of megabytes, so only so many prompts do it at once.
	maxDecoding = 2
	// A small file can take hours to decode, and a prompt can hold thousands.
	decodeTimeout = 5 * time.Minute
)

// A Processor prepares media for one model. It is safe for concurrent use.
type Processor struct {
	settings     map[Kind]*settings
	tokenizer    *tokenizer.Tokenizer
	start, end   int32 // the tokens around a group of video frames
	promptTokens int
	decoding     *semaphore.Weighted
	timeout      time.Duration // for decoding one prompt's media
}

// Limits are those of the engine that will read the prompts. Zero takes the engine's default.
type Limits struct {
	VisionTokens int // of one image or video
	MaxContext   int
}

// settings say how one kind of media is sized and cut.
type settings struct {
	patch, merge, frames int // pixels on a patch's side, patches on a token's side, frames in a patch
	minPixels, maxPixels int // of all frames together
	maxTokens            int
	levels               [channels][256]float32 // the tower's input for each byte
	placeholder          int32
}

// Load builds a processor from the resources of a vision component, which resource
// returns by name: preprocessor_config.json and video_preprocessor_config.json.
func Load(resource func(name string) ([]byte, error), tokens *tokenizer.Tokenizer, limits Limits) (*Processor, error) {
	var missing error
	id := func(text string) int32 {
		id, ok := tokens.AddedID(text)
		if !ok {
			missing = fmt.Errorf("the tokenizer has no %s, so prompts cannot hold media; convert the model with its own tokenizer", text)
		}
		return id
	}
	maxContext := cmp.Or(limits.MaxContext, engine.DefaultMaxContext)
	// Half of the context stays for text, so that one photograph never fills it.
	itemTokens := max(1, min(cmp.Or(limits.VisionTokens, engine.DefaultVisionTokens), MaxPromptTokens, maxContext/2))
	p := &Processor{
		settings: map[Kind]*settings{}, tokenizer: tokens, start: id("<|vision_start|>"), end: id("<|vision_end|>"),
		promptTokens: min(maxContext, MaxPromptTokens), decoding: semaphore.NewWeighted(maxDecoding), timeout: decodeTimeout,
	}
	for _, source := range []struct {
		kind Kind
		file string
	}{{Image, "preprocessor_config.json"}, {Video, "video_preprocessor_config.json"}} {
		data, err := resource(source.file)
		if err != nil {
			return nil, err
		}
		s, err := parseSettings(data)
		if err != nil {
			return nil, fmt.Errorf("%s: %w; convert the model with its official file", source.file, err)
		}
		s.placeholder, s.maxTokens = id("<|"+string(source.kind)+"_pad|>"), itemTokens
		p.settings[source.kind] = s
	}
	if missing != nil {
		return nil, missing
	}
	return p, nil
}

func parseSettings(data []byte) (*settings, error) {
	var file struct {
		Size struct { // pixel counts, despite their names
			Least int `json:"shortest_edge"`
			Most  int `json:"longest_edge"`
		}
		Patch  int       `json:"patch_size"`
		Merge  int       `json:"merge_size"`
		Frames int       `json:"temporal_patch_size"`
		Mean   []float64 `json:"image_mean"`
		Std    []float64 `json:"image_std"`
	}
	if err := json.Unmarshal(data, &file); err != nil {
		return nil, err
	}
	switch {
	case min(file.Patch, file.Merge, file.Frames) < 1 || file.Patch > 32 || max(file.Merge, file.Frames) > 4:
		return nil, errors.New("patch_size must be from 1 to 32, and merge_size and temporal_patch_size from 1 to 4")
	case file.Size.Least < 1 || file.Size.Most < file.Size.Least:
		return nil, errors.New("size.shortest_edge must be positive and at most size.longest_edge")
	case len(file.Mean) != channels || len(file.Std) != channels || slices.Min(file.Std) <= 0:
		return nil, errors.New("image_mean and image_std must each have three values, the latter positive")
	}
	s := &settings{patch: file.Patch, merge: file.Merge, frames: file.Frames, minPixels: file.Size.Least, maxPixels: file.Size.Most}
	for c := range s.levels {
		for level := range s.levels[c] {
			s.levels[c][level] = float32((float64(level)/255 - file.Mean[c]) / file.Std[c])
		}
	}
	return s, nil
}
