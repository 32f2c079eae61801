package model

import "ninferkit/runtime/internal/backend"

// Cost counts the least work that the model needs, to set speeds against a
// device's roofline.
type Cost struct {
	weightBytes  float64 // the layers' and the head's stored bytes, of experts the chosen share
	stateBytes   float64 // recurrent state of one sequence
	cacheBytes   float64 // keys and values of one token
	layerWeights float64 // multiplications per token in the layers' products
	queryValues  float64 // query width, summed over the attention layers
}

// DecodeBytes returns the bytes that one token moves after context others: every
// weight and the cache are read, and the recurrent state is read and written.
func (c Cost) DecodeBytes(context int) float64 {
	return c.weightBytes + 2*c.stateBytes + float64(context)*c.cacheBytes
}

// PrefillFLOPs returns the operations in the products and the causal attention
// of a prompt.
func (c Cost) PrefillFLOPs(tokens int) float64 {
	n := float64(tokens)
	return 2*n*c.layerWeights + 2*n*n*c.queryValues
}

// cacheBytes returns the size of one head's key and value.
func cacheBytes(t backend.CacheType, dim int) int {
	groupScales := 2 * (2 * dim / 64)
	switch t {
	case backend.CacheInt8:
		return 2*dim + groupScales
	case backend.CacheFP8:
		return 2*dim + 4
	case backend.CacheRK8V4:
		return dim + dim/2 + groupScales
	case backend.CacheRK4V4:
		return dim + groupScales
	default:
		return 4 * dim
	}
}
