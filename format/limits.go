package format

import "math"

// The container itself sets no limits. These keep a stranger's file from asking
// for any amount of memory or time.
const (
	// maxDirectoryBytes is several times the directory of a large mixture of experts.
	maxDirectoryBytes = 64 << 20
	// maxNameBytes applies to every id, name and role, which listings repeat and align.
	maxNameBytes = 1024
	// maxComponents is far above the five that engines know.
	maxComponents = 64
	// maxRepeated is how many elements [File.Values] decodes beyond those that a
	// parameter's objects hold. Parts may overlap, and each costs whole rows.
	maxRepeated = 1 << 24
	// maxParts is the most that four digits can number.
	maxParts = 9999
	// maxPayload is far beyond any disk, and keeps sums of sizes from overflowing.
	maxPayload = math.MaxInt64 / 4
)
