package server

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"ninferkit/internal/chat"
	"ninferkit/internal/media"
)

// expand reads the files of a prompt and puts them in the place of their placeholders.
func (x *Exchange) expand(m *Model, prompt chat.Prompt) (*media.Prompt, error) {
	switch {
	case m.Media == nil:
		return nil, Refused("messages", "vision_disabled", "the request has an image or a video, but the server was started without --vision")
	case len(prompt.Media) > maxMediaFiles:
		return nil, fmt.Errorf("%w: there are %d images and videos, and a prompt may have %d; send fewer", media.ErrBudget, len(prompt.Media), maxMediaFiles)
	}
	items, err := x.fetchAll(m, prompt.Media)
	if err != nil {
		return nil, err
	}
	return m.Media.Expand(x.Request.Context(), prompt.Tokens, items)
}

func (x *Exchange) fetchAll(m *Model, attachments []chat.Attachment) ([]media.Item, error) {
	ctx, cancel := context.WithTimeout(x.Request.Context(), mediaTimeout)
	defer cancel()
	items, size := make([]media.Item, len(attachments)), 0
	for i, attachment := range attachments {
		data, err := m.fetch(ctx, attachment.URL)
		if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
			err = fmt.Errorf("%w: a prompt's files have %v together; send them as data: URIs", media.ErrFetchTimeout, mediaTimeout)
		}
		if err != nil {
			return nil, fmt.Errorf("image or video %d: %w", i+1, err)
		}
		if size += len(data); size > maxMediaBytes {
			return nil, fmt.Errorf("%w: together they have more than %d MiB; send fewer or smaller files", media.ErrBudget, maxMediaBytes>>20)
		}
		if err := x.claim.grow(len(data)); err != nil {
			return nil, err
		}
		if items[i] = (media.Item{Kind: media.Image, Data: data}); attachment.Video {
			items[i].Kind = media.Video
		}
	}
	return items, nil
}

// fetch makes downloads take turns, since none is claimed until it is complete.
func (m *Model) fetch(ctx context.Context, url string) ([]byte, error) {
	if scheme, _, _ := strings.Cut(url, ":"); !strings.EqualFold(scheme, "data") {
		if err := m.downloads.Acquire(ctx, 1); err != nil {
			return nil, err
		}
		defer m.downloads.Release(1)
	}
	return m.Fetcher.Fetch(ctx, url)
}
