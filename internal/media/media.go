// Package media turns images and videos into the pieces of a prompt.
//
// A chat template writes one placeholder token for each of them.
// [Processor.Expand] decodes the files, cuts them into the vision tower's patches
// and gives each placeholder its real length. A [Fetcher] reads the URLs by which
// requests name their files.
//
// Files and URLs come from strangers. Sizes are checked from headers before
// anything is decoded, and no URL reaches a file or a private network.
package media

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"ninferkit/runtime/engine"
)

// The errors of a request's media. They come wrapped, with the cause.
var (
	ErrInvalid      = errors.New("invalid media")
	ErrBudget       = errors.New("the media exceed a limit")
	ErrFetch        = errors.New("the media could not be fetched")
	ErrFetchTimeout = errors.New("fetching the media took too long")
)

// Kind says how a file is shown to the model.
type Kind string

// The kinds of media.
const (
	Image Kind = "image"
	Video Kind = "video"
)

// Item is one file of a conversation.
type Item struct {
	Kind Kind
	Data []byte
}

// Prompt is a prompt whose placeholders have been expanded.
type Prompt struct {
	Tokens []int32
	Media  []engine.Media

	expansions []expansion
}

// expansion says that the placeholder at an index grew by some tokens.
type expansion struct{ at, added int }

// Length returns how long the first n tokens of the unexpanded prompt have become.
func (p *Prompt) Length(n int) int {
	length := n
	for _, e := range p.expansions {
		if e.at < n {
			length += e.added
		}
	}
	return length
}

// A clip is an item of which only the headers have been read.
type clip struct {
	width, height int       // before any rotation
	times         []float64 // of each frame to be shown, in seconds; an image has one
	// decode passes those frames to visit, upright. A damaged video may end early.
	decode func(ctx context.Context, visit func(*raster)) error
}

// Expand replaces the placeholders in tokens by the items, in order. An item that
// is too large is scaled down, and a prompt with too many is refused.
func (p *Processor) Expand(ctx context.Context, tokens []int32, items []Item) (*Prompt, error) {
	places, err := p.placeholders(tokens, items)
	if err != nil {
		return nil, err
	}
	if len(items) == 0 {
		return &Prompt{Tokens: tokens}, nil
	}
	if err := p.decoding.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer p.decoding.Release(1)
	limited, cancel := context.WithTimeout(ctx, p.timeout)
	defer cancel()
	prompt, err := p.expand(limited, tokens, items, places)
	if err != nil && limited.Err() != nil {
		return nil, cmp.Or(ctx.Err(), fmt.Errorf("%w: decoding them takes more than %v; send fewer or smaller ones", ErrBudget, p.timeout))
	}
	return prompt, err
}

func (p *Processor) expand(ctx context.Context, tokens []int32, items []Item, places []int) (*Prompt, error) {
	clips, err := p.survey(ctx, items)
	if err != nil {
		return nil, err
	}

	prompt, copied := &Prompt{}, 0
	for i, at := range places {
		prompt.Tokens = append(prompt.Tokens, tokens[copied:at]...)
		before := len(prompt.Tokens)
		if err := p.appendClip(ctx, prompt, items[i].Kind, clips[i]); err != nil {
			return nil, numbered(items, i, err)
		}
		prompt.expansions = append(prompt.expansions, expansion{at, len(prompt.Tokens) - before - 1})
		copied = at + 1
	}
	prompt.Tokens = append(prompt.Tokens, tokens[copied:]...)
	return prompt, nil
}

// placeholders returns the index in tokens of each item.
func (p *Processor) placeholders(tokens []int32, items []Item) ([]int, error) {
	var places []int
	var kinds []Kind
	for at, id := range tokens {
		for kind, s := range p.settings {
			if id == s.placeholder {
				places, kinds = append(places, at), append(kinds, kind)
			}
		}
	}
	if !slices.EqualFunc(kinds, items, func(kind Kind, item Item) bool { return kind == item.Kind }) {
		return nil, fmt.Errorf("%w: the chat template's %d placeholders do not match the %d images and videos; use a template that shows each once, in order",
			ErrInvalid, len(places), len(items))
	}
	return places, nil
}

// survey reads the items' headers and holds them to the prompt's budget.
func (p *Processor) survey(ctx context.Context, items []Item) ([]*clip, error) {
	clips, total := make([]*clip, len(items)), 0
	for i, item := range items {
		s := p.settings[item.Kind]
		var err error
		if item.Kind == Video {
			clips[i], err = openVideo(ctx, item.Data, s.maxTokens*s.frames)
		} else {
			clips[i], err = openImage(item.Data)
		}
		if err != nil {
			return nil, numbered(items, i, err)
		}
		c := clips[i]
		width, height := s.fit(c.width, c.height, len(c.times))
		if total += s.tokens(width, height, len(c.times)); total > p.promptTokens {
			return nil, fmt.Errorf("%w: the first %d images and videos take %d tokens, and a prompt may have %d; send fewer or smaller ones",
				ErrBudget, i+1, total, p.promptTokens)
		}
	}
	return clips, nil
}

func numbered(items []Item, i int, err error) error {
	return fmt.Errorf("%s (media part %d): %w", items[i].Kind, i+1, err)
}

// appendClip writes an image as one run of placeholders, and a video as a
// timestamp and a bracketed run for each group of frames.
func (p *Processor) appendClip(ctx context.Context, prompt *Prompt, kind Kind, c *clip) error {
	s := p.settings[kind]
	var frames []*raster
	err := c.decode(ctx, func(frame *raster) {
		frames = append(frames, frame.resize(s.fit(frame.width, frame.height, len(c.times))))
	})
	if err != nil {
		return err
	}
	for first := 0; first < len(frames); first += s.frames {
		last := min(first+s.frames, len(frames)) - 1
		if kind == Video {
			stamp := fmt.Sprintf("<%.1f seconds>", (c.times[first]+c.times[last])/2)
			prompt.Tokens = append(append(prompt.Tokens, p.tokenizer.Encode(stamp)...), p.start)
		}
		piece := s.cut(frames[first : last+1])
		piece.At = len(prompt.Tokens)
		prompt.Media = append(prompt.Media, piece)
		prompt.Tokens = append(prompt.Tokens, slices.Repeat([]int32{s.placeholder}, piece.Rows*piece.Columns/(s.merge*s.merge))...)
		if kind == Video {
			prompt.Tokens = append(prompt.Tokens, p.end)
		}
	}
	return nil
}
