package synth

import (
	"crypto/subtle"
	"encoding/binary"
	"hash/fnv"
	"math"
	"math/rand/v2"
	"strings"

	"ninferkit/internal/arch"
)

// Drawing each weight would run at a few hundred MB/s. Instead each block of a
// tensor is a window into a pool of drawn values, XORed with a window into a
// pool of masks that flip signs and low mantissa bits. A hash of the block's
// number places both windows, in one of 2^30 ways, and the pools fit a core's cache.
const (
	valueBytes = 2 // BF16
	blockBytes = 512
	poolValues = 1 << 15

	signBit = 0x8000
	lowBits = 0x0007
)

// normal is a bell curve.
type normal struct{ mean, deviation float64 }

// distributionOf returns what a parameter's values are drawn from.
func distributionOf(p arch.Parameter, text arch.Text) normal {
	is := func(suffix string) bool { return strings.HasSuffix(p.Name, suffix) }
	unitGain := 1 / math.Sqrt(float64(p.Shape[len(p.Shape)-1]))
	switch {
	case is("/a_log"):
		return normal{0.7, 0.7} // decay rates of about 0.5 to 8
	case is("/dt_bias"):
		return normal{-3.5, 1} // steps of about 0.004 to 0.2
	case is("/convolution"):
		return normal{0, 1 / math.Sqrt(float64(text.GDN.ConvTaps))}
	case is("/base_kernel"):
		return normal{1 / float64(p.Shape[1]), 0.1} // the taps add up to about 1
	case is("/kernel_projection"), is("_codebook"):
		return normal{0, 0.1 * unitGain} // small corrections
	case is("_bias"), is("/position_embedding"):
		return normal{0, 0.02}
	case is("/gdn/norm"), is("_weight"): // norms that add no offset
		return normal{1, 0.1}
	case is("_norm"):
		return normal{1 - float64(text.NormOffset), 0.1}
	case is("/token_embedding") && !text.Tied:
		return normal{0, 1}
	case is("/token_embedding"), is("/output_head"):
		return normal{0, 2 * unitGain} // logits that are neither flat nor one-hot
	case is("/output"), is("/down"):
		// All branches together add about as much as the embedding does.
		return normal{0, 2 * unitGain / math.Sqrt(float64(len(text.Layers)))}
	}
	return normal{0, unitGain}
}

type pool struct{ values, masks []byte }

func newPool(n normal, seed uint64) *pool {
	random := rand.New(rand.NewPCG(seed, math.Float64bits(n.deviation)))
	flips := uint16(lowBits)
	if n.mean == 0 {
		flips |= signBit
	}
	p := &pool{}
	for range poolValues + blockBytes/valueBytes {
		value := float32(n.mean + float64(n.deviation*random.NormFloat64()))
		p.values = binary.LittleEndian.AppendUint16(p.values, uint16((math.Float32bits(value)+0x8000)>>16))
		p.masks = binary.LittleEndian.AppendUint16(p.masks, uint16(random.Uint32())&flips)
	}
	return p
}

// randomTensor is a tensor whose bytes follow from its key.
type randomTensor struct {
	arch.Tensor
	size int64
	key  uint64
	pool *pool
}

// randomTensors returns the parameters' tensors in order of first use.
func randomTensors(parameters []arch.Parameter, text arch.Text, seed uint64) []randomTensor {
	var tensors []randomTensor
	pools := map[normal]*pool{}
	seen := map[string]bool{}
	for _, p := range parameters {
		source := p.Source.Tensor
		if seen[source.Name] {
			continue
		}
		seen[source.Name] = true
		distribution := distributionOf(p, text)
		if pools[distribution] == nil {
			pools[distribution] = newPool(distribution, seed)
		}
		size := int64(valueBytes)
		for _, dim := range source.Shape {
			size *= dim
		}
		name := fnv.New64a()
		name.Write([]byte(source.Name))
		tensors = append(tensors, randomTensor{source, size, mix(name.Sum64() ^ mix(seed)), pools[distribution]})
	}
	return tensors
}

// fill writes the tensor's bytes from offset on into dst.
func (t *randomTensor) fill(dst []byte, offset int64) {
	block, skip := uint64(offset)/blockBytes, uint64(offset)%blockBytes
	for ; len(dst) > 0; block, skip = block+1, 0 {
		hash := mix(t.key + block)
		values := t.pool.values[hash%poolValues*valueBytes+skip:]
		masks := t.pool.masks[hash>>32%poolValues*valueBytes+skip:]
		n := min(len(dst), int(blockBytes-skip))
		dst = dst[subtle.XORBytes(dst, values[:n], masks[:n]):]
	}
}

// mix is the output function of the SplitMix64 generator.
func mix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}
