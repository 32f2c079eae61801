package engine

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"ninferkit/internal/arch"
	"ninferkit/internal/kvtype"
	"ninferkit/runtime/internal/backend"
)

const (
	// A column of logits takes 1 MB, so scoring goes in steps of this many.
	scoredColumns = 64

	// Bounds that keep a mistyped option from sizing an allocation.
	concurrencyLimit  = 64
	chunkLimit        = 16384
	capacityLimit     = 1 << 26
	savedLimit        = 256
	visionTokensLimit = 32768

	maxDrafts = backend.MaxTentative - 1
)

// drafters holds the usual and the largest number of drafts in a round.
var drafters = map[string]struct{ usual, most int }{
	arch.ComponentMTP:     {3, 5},
	arch.ComponentDFlash:  {7, maxDrafts},
	arch.ComponentDFlash2: {7, maxDrafts},
}

var cacheTypes = map[string]backend.CacheType{
	"bf16": backend.CacheBF16, "int8": backend.CacheInt8, "fp8": backend.CacheFP8,
	"rk8v4": backend.CacheRK8V4, "rk4v4": backend.CacheRK4V4,
}

// settings are checked options with their defaults filled in. Only KVCapacity is
// left at 0, since its default depends on the device.
type settings struct {
	Options
	cache backend.CacheType
	// rewinds is set if a sequence's state is all in its pages, so that it can be
	// resumed at any token. DeltaNet layers and MTP rule that out.
	rewinds bool
}

func resolve(o Options, text *arch.Text) (settings, error) {
	o.Device = cmp.Or(o.Device, "auto")
	o.A8 = cmp.Or(o.A8, "auto")
	o.MaxContext = cmp.Or(o.MaxContext, min(DefaultMaxContext, text.MaxPositions))
	o.PrefillChunk = cmp.Or(o.PrefillChunk, DefaultPrefillChunk)
	o.MaxConcurrency = cmp.Or(o.MaxConcurrency, 1)
	o.MaxPending = cmp.Or(o.MaxPending, DefaultMaxPending)
	o.PendingTimeout = cmp.Or(o.PendingTimeout, DefaultPendingTimeout)
	o.SavedPrefixes = cmp.Or(o.SavedPrefixes, max(2*o.MaxConcurrency, 4))
	o.DraftTokens = cmp.Or(o.DraftTokens, drafters[o.Drafter].usual)
	o.VisionTokens = cmp.Or(o.VisionTokens, DefaultVisionTokens)
	o.Logger = cmp.Or(o.Logger, slog.New(slog.DiscardHandler))
	if o.FillKVCapacity {
		o.KVCapacity = 0
	}
	s := settings{Options: o, rewinds: !slices.Contains(text.Layers, arch.LinearAttention) && o.Drafter != arch.ComponentMTP}
	if err := cmp.Or(s.checkChoices(), s.checkRanges(text.MaxPositions), s.resolveCache()); err != nil {
		return s, err
	}
	s.PrefillChunk, s.VisionTokens = min(s.PrefillChunk, s.MaxContext), min(s.VisionTokens, s.MaxContext)
	if s.NoPrefixReuse {
		s.SavedPrefixes = 0
	}
	return s, nil
}

func (s *settings) checkChoices() error {
	switch {
	case s.Threads < 0 || s.GPUMemory < 0 || s.MaxPending < 0 || s.PendingTimeout < 0:
		return errors.New("the threads, the GPU memory and the queue's limits may not be negative")
	case s.A8 != "auto" && s.A8 != "on" && s.A8 != "off":
		return fmt.Errorf("8-bit activations are auto, on or off, not %q", s.A8)
	case s.NGramChain && s.Drafter != arch.ComponentMTP:
		return errors.New("the n-gram chain lengthens MTP's drafts; add --spec mtp")
	case s.Drafter == "" && (s.DraftTokens != 0 || s.ProposalHead):
		return errors.New("draft tokens and the proposal head need a drafter; add --spec mtp, dflash or dflash2")
	}
	return nil
}

func (s *settings) checkRanges(maxPositions int) error {
	mostDrafts := drafters[s.Drafter].most
	for _, option := range []struct {
		name            string
		value, low, top int
	}{
		{"this model's context (--max-context)", s.MaxContext, 1, maxPositions},
		{"the KV capacity (--kv-capacity), which holds at least one context,", cmp.Or(s.KVCapacity, s.MaxContext), s.MaxContext, capacityLimit},
		{"the prefill chunk (--prefill-chunk)", s.PrefillChunk, 1, chunkLimit},
		{"the concurrency", s.MaxConcurrency, 1, concurrencyLimit},
		{"the number of saved prefixes", s.SavedPrefixes, 1, savedLimit},
		{"the draft tokens of " + s.Drafter, s.DraftTokens, min(1, mostDrafts), mostDrafts},
		{"the tokens of a picture", s.VisionTokens, 1, visionTokensLimit},
	} {
		if option.value < option.low || option.value > option.top {
			return fmt.Errorf("%s must be from %d to %d, not %d", option.name, option.low, option.top, option.value)
		}
	}
	return nil
}

func (s *settings) resolveCache() error {
	s.KVType = cmp.Or(s.KVType, "bf16")
	if s.KVType == "rk4v4-e8" {
		s.Logger.Info("the KV type rk4v4-e8 is encoded as rk4v4, which has the same size and less error")
		s.KVType = "rk4v4"
	}
	s.cache = cacheTypes[s.KVType]
	return kvtype.Check(s.KVType)
}

// roundDrafts is the most drafts that a round verifies.
func (s *settings) roundDrafts() int {
	if s.NGramChain {
		return maxDrafts
	}
	return s.DraftTokens
}

// overhang is how far past a request's last token a drafter may write: a block
// keeps its length to the end.
func (s *settings) overhang() int {
	if slices.Contains(arch.DrafterComponents, s.Drafter) {
		return s.DraftTokens
	}
	return 0
}

// savedSlots is the number of slots that hold the states of saved prefixes.
func (s *settings) savedSlots() int {
	if s.rewinds {
		return 0
	}
	return s.SavedPrefixes
}

// limits has the smallest pool, which grows once the weights are in place.
func (s *settings) limits() backend.Limits {
	round := s.MaxConcurrency * (1 + s.roundDrafts())
	return backend.Limits{
		Columns: max(s.PrefillChunk, round),
		Outputs: max(min(scoredColumns, s.PrefillChunk), round),
		Slots:   s.MaxConcurrency + s.savedSlots(),
		Context: s.MaxContext + s.overhang(),
		Pages:   1,
	}
}
