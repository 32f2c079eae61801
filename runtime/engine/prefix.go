package engine

import (
	"slices"

	"ninferkit/runtime/internal/backend"
)

// A prefix is the model's state after some tokens, saved for prompts that begin
// with them. It shares its pages with the sequence that it came from, which
// writes only behind it.
type prefix struct {
	tokens []int32
	media  []mediaKey
	pages  []int32

	// These are unused if the model rewinds.
	slot   int
	replay int       // columns that the slot has recorded but not applied
	hidden []float32 // the residual stream at the last token
}

// sharedWith returns how many of the prefix's tokens a sequence begins with. All
// pictures have the same placeholders, so they are compared too.
func (p *prefix) sharedWith(tokens []int32, media []mediaKey) int {
	limit := min(len(p.tokens), len(tokens))
	same := 0
	for same < min(len(p.media), len(media)) && p.media[same] == media[same] {
		same++
	}
	for _, rest := range [...][]mediaKey{p.media[same:], media[same:]} {
		if len(rest) > 0 {
			limit = min(limit, rest[0].at)
		}
	}
	for i, token := range p.tokens[:limit] {
		if token != tokens[i] {
			return i
		}
	}
	return limit
}

// resume starts a sequence from the saved prefix that spares it the most.
func (s *scheduler) resume(seq *sequence) error {
	seq.begun = true
	best, length := s.lookUp(seq)
	if best == nil {
		return nil
	}
	seq.result.Cached = min(length, len(seq.request.Prompt)-1)
	seq.consumed = seq.result.Cached
	if !s.rewinds {
		// The last token is recalled: the prompt may end there, and MTP's entry for
		// it depends on the token that follows.
		seq.consumed, seq.recall, seq.replay = length-1, best.hidden, best.replay
		if err := s.model.CopySlot(seq.slot, best.slot); err != nil {
			return err
		}
	}
	s.totals.CachedTokens += int64(seq.result.Cached)
	seq.report()

	// The page that the sequence goes on in is copied. Taking one may evict best,
	// but nothing can write to its pages before the copy.
	full := seq.consumed / backend.PageTokens
	seq.pages = append(seq.pages, best.pages[:full]...)
	s.pool.hold(bySequence, seq.pages)
	if full == len(best.pages) {
		return nil
	}
	s.cover(seq, seq.consumed+1)
	if seq.pages[full] == best.pages[full] {
		return nil
	}
	return s.model.CopyPage(seq.pages[full], best.pages[full])
}

// lookUp returns the longest usable prefix and how much of it is. It counts as a
// use of the shortest too, which is most likely a system prompt that the next
// conversation will want.
func (s *scheduler) lookUp(seq *sequence) (best *prefix, length int) {
	if seq.scoring != nil {
		return nil, 0
	}
	var shortest *prefix
	for _, p := range s.prefixes {
		shared := p.sharedWith(seq.history, seq.mediaKeys)
		whole := shared == len(p.tokens)
		if shared > length && (whole || s.rewinds) {
			best, length = p, shared
		}
		if whole && (shortest == nil || shared < len(shortest.tokens)) {
			shortest = p
		}
	}
	// Where only a sliver of a conversation is shared, that is no reason to keep it.
	if 2*length > len(seq.history) || !s.rewinds {
		s.touch(best)
	}
	s.touch(shortest)
	return best, length
}

// touch makes a prefix, if not nil, the last to be evicted.
func (s *scheduler) touch(p *prefix) {
	if i := slices.Index(s.prefixes, p); i >= 0 {
		s.prefixes = append(slices.Delete(s.prefixes, i, i+1), p)
	}
}

// save keeps a sequence's state, whose last token was the given output of the step.
func (s *scheduler) save(seq *sequence, output int) error {
	tokens := seq.history[:seq.consumed]
	for i := len(s.prefixes) - 1; i >= 0; i-- {
		p := s.prefixes[i]
		switch shared := p.sharedWith(tokens, seq.mediaKeys); {
		case shared == len(tokens) && (s.rewinds || shared == len(p.tokens)):
			s.touch(p)
			return nil
		case shared == len(p.tokens) && s.rewinds:
			s.evict(i) // the new one holds all of it
		}
	}
	if len(s.prefixes) == s.SavedPrefixes {
		s.evict(0)
	}
	p := &prefix{tokens: tokens, media: seq.mediaKeys, pages: slices.Clone(seq.pages[:pagesFor(len(tokens))])}
	s.pool.hold(byPrefix, p.pages)
	s.prefixes = append(s.prefixes, p)
	if s.rewinds {
		return nil
	}
	var err error
	p.slot, s.spareSlots, p.replay = s.spareSlots[0], s.spareSlots[1:], seq.replay
	if p.hidden, err = s.model.ReadHidden(output); err != nil {
		return err
	}
	return s.model.CopySlot(p.slot, seq.slot)
}

func (s *scheduler) evict(i int) {
	p := s.prefixes[i]
	s.prefixes = slices.Delete(s.prefixes, i, i+1)
	s.pool.release(byPrefix, p.pages)
	if !s.rewinds {
		s.spareSlots = append(s.spareSlots, p.slot)
	}
}

// cover gives a sequence pages for that many tokens, as far as it reserved them.
//
// Pages are taken only when needed, so saved prefixes outlive a request that
// reserves the whole pool and uses little. The reservations fit the pool
// together, so while no page is free some prefix holds one that is not in use.
func (s *scheduler) cover(seq *sequence, tokens int) {
	for len(seq.pages) < min(pagesFor(tokens), seq.reserved) {
		for len(s.pool.free) == 0 {
			s.evict(slices.IndexFunc(s.prefixes, func(p *prefix) bool {
				return slices.ContainsFunc(p.pages, func(page int32) bool { return !s.pool.inUse(page) })
			}))
		}
		seq.pages = append(seq.pages, s.pool.take())
	}
}

// savePoints returns the lengths inside the prompt at which to split prefill and
// save. Two prefixes are left for the ends of the prompt and of the output; of too
// many points, the first and the last are the likeliest to be met again.
func (s *scheduler) savePoints(request *Request) []int {
	if s.rewinds || s.SavedPrefixes == 0 {
		return nil
	}
	points := slices.Compact(slices.Sorted(slices.Values(request.SavePoints)))
	points = slices.DeleteFunc(points, func(point int) bool { return point < 1 || point >= len(request.Prompt) })
	if surplus := len(points) - max(s.SavedPrefixes-2, 2); surplus > 0 {
		points = slices.Delete(points, 1, 1+surplus)
	}
	return points
}
