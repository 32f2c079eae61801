package checkpoint

// Limits on files that are read whole.
const (
	MaxTextBytes      = 8 << 20   // a config, a lock, or a resource other than the tokenizer
	MaxTokenizerBytes = 128 << 20 // the largest real one has about 30 MB
	maxIndexBytes     = 64 << 20
)

// Limits on a checkpoint's shards, all together.
const (
	maxShards      = 1 << 12
	maxTensors     = 1 << 19     // an NVFP4 mixture of 35B weights has about 125,000
	maxHeaderBytes = 100_000_000 // the format's own limit for one
	maxEntryBytes  = 1 << 10     // of a tensor's name and description
	maxShardFaults = 20
)
