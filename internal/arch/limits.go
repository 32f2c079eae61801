package arch

// Limits on a config's counts. They are far above any published model, and low
// enough that tables stay small and that every shape's size fits in an int64.
const (
	maxLayers      = 1 << 10
	maxHeads       = 1 << 10
	maxHeadDim     = 1 << 12
	maxWidth       = 1 << 20
	maxVocab       = 1 << 24
	maxPositions   = 1 << 30
	maxKernel      = 1 << 7 // convolution taps and patch sides
	maxMerge       = 1 << 4
	maxExperts     = 1 << 16 // in all layers together
	maxConvolution = 1 << 25 // values in all layers together, which are transposed in memory
	maxConfigBytes = 8 << 20
)
