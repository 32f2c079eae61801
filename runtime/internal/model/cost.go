package model

// Cost counts the least work that the model needs, to set speeds against a
// device's roofline.
type Cost struct {
	weightBytes  float64 // the layers' and the head's stored bytes
	stateBytes   float64 // recurrent state of one sequence
	cacheBytes   float64 // 16-bit keys and values of one token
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
