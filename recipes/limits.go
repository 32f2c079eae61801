package recipes

// What a recipe may hold, with all that it extends. The longest built-in recipe has under 2 KiB.
const (
	maxBytes    = 256 << 10
	maxNesting  = 32      // of brackets
	maxIndent   = 64      // columns
	maxBlanks   = 256     // after a tab, each of which the YAML lexer reads again
	maxKeyBytes = 64      // of a key, which the YAML parser repeats for every value below it
	maxKeys     = 1 << 10 // of one mapping, which it reads in quadratic time
	maxValues   = 50_000  // written, or copied by aliases
	maxText     = 4 << 20 // bytes of keys and strings copied by aliases
	maxGlobs    = 1 << 13 // that the patterns expand to
	maxExtends  = 16
)

// What applying recipes to one model may take.
const (
	maxPieces    = 64      // that rows make of one parameter
	maxCuts      = 1 << 16 // in all parameters together
	maxSteps     = 1 << 28 // see [resolver.spend]
	maxHintNames = 1 << 17 // compared in search of what was meant
)

// maxFaults keeps the answer to a file that is no recipe at all readable.
const maxFaults = 40

// A tally is what the files of one recipe have used so far.
type tally struct{ bytes, values, text, globs int }
