package pipeline

import (
	"fmt"
	"sync"
	"sync/atomic"

	"ninferkit/format/quant"
	"ninferkit/internal/arch"
	"ninferkit/internal/calibration"
	"ninferkit/internal/gptq"
	"ninferkit/internal/pipeline/encode"
	"ninferkit/internal/pipeline/importance"
	"ninferkit/internal/pipeline/plan"
	"ninferkit/recipes"
)

// setEncoders gives an object's job its method, if that is not the format's usual one.
func (c *conversion) setEncoders(job *encode.Job, weight plan.Weight, found supplies) {
	if weight.Method != recipes.GroupedSearch && weight.Method != recipes.GroupedGPTQ {
		return
	}
	job.Encode = searchBy(nil)
	byInput, byCarrier, columnsKept := map[string]*lazyEncoder{}, map[plan.Origin]*lazyEncoder{}, keepsColumns(weight)
	for i, m := range weight.Members {
		member := &job.Members[i]
		// There are no statistics when only the source's values are wanted.
		if weight.Method == recipes.GroupedGPTQ && c.statistics != nil {
			a, reason := c.statistics.inputOf(weight, m)
			if reason == "" {
				if byInput[a.Name] == nil {
					byInput[a.Name] = c.statistics.feedback(a)
				}
				byInput[a.Name].serve(member)
				continue
			}
			c.fallbacks[weight.ID] = append(c.fallbacks[weight.ID], Fallback{m.Parameter.Name, reason})
		}
		if m.Parameter.Feed() != arch.FeedOther && columnsKept {
			carrier := found.carrierOf(m)
			if byCarrier[carrier] == nil {
				byCarrier[carrier] = weightedSearch(found[carrier], int(weight.Shape[1]), m.Parameter.Feed())
			}
			byCarrier[carrier].serve(member)
		}
	}
}

// keepsColumns reports whether an object's columns are those of all its members.
func keepsColumns(weight plan.Weight) bool {
	for _, m := range weight.Members {
		if shape := m.Parameter.Shape; shape[len(shape)-1] != weight.Shape[1] {
			return false
		}
	}
	return true
}

func searchBy(weights []float32) encode.Encoder {
	return func(dst quant.Matrix, src []byte, t quant.DType) (quant.Loss, error) {
		return dst.Search(src, t, weights)
	}
}

// carrierOf returns whose values weight a member: its carrier's, or its own if the
// recipe takes the two from different sources.
func (found supplies) carrierOf(m plan.Member) plan.Origin {
	carrier := plan.Origin{Source: m.Source, Parameter: m.Parameter.Carrier()}
	if _, ok := found[carrier]; !ok {
		carrier.Parameter = m.Parameter.Name
	}
	return carrier
}

func weightedSearch(carrier supply, cols int, feed arch.Feed) *lazyEncoder {
	return newLazyEncoder(func() (encode.Encoder, error) {
		weights, err := guessWeights(carrier, cols, feed)
		if err != nil {
			return nil, fmt.Errorf("reading %s: %w", carrier.place(), err)
		}
		return searchBy(weights), nil
	})
}

func guessWeights(carrier supply, cols int, feed arch.Feed) ([]float32, error) {
	values, err := carrier.view(nil)
	if err != nil {
		return nil, err
	}
	rows := int(values.Data.Size()) / carrier.DType.Size() / cols
	return importance.Guess(importance.Matrix{Data: values.Data, DType: carrier.DType, Rows: rows, Cols: cols, Feed: feed})
}

func (s *statistics) feedback(a calibration.Activation) *lazyEncoder {
	return newLazyEncoder(func() (encode.Encoder, error) {
		factors, err := gptq.Prepare(s.File, a)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", s.location, err)
		}
		return factors.Encode, nil
	})
}

// A lazyEncoder holds what it encodes by only from the first row that needs it to
// the last, so memory grows with the workers and not with the model.
type lazyEncoder struct {
	prepare func() (encode.Encoder, error)
	left    atomic.Int64 // elements
}

func newLazyEncoder(prepare func() (encode.Encoder, error)) *lazyEncoder {
	return &lazyEncoder{prepare: sync.OnceValues(prepare)}
}

func (l *lazyEncoder) serve(m *encode.Member) {
	l.left.Add(m.Elements)
	m.Encode = l.encode
}

func (l *lazyEncoder) encode(dst quant.Matrix, src []byte, t quant.DType) (quant.Loss, error) {
	method, err := l.prepare()
	if err != nil {
		return quant.Loss{}, err
	}
	if l.left.Add(-int64(dst.Rows*dst.Cols)) == 0 {
		l.prepare = nil
	}
	return method(dst, src, t)
}
