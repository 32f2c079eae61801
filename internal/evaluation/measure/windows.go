package measure

import "iter"

// A window reads the tokens from begin up to end from an empty state, and scores
// those from first on.
type window struct{ begin, first, end int }

// planWindows scores every token but the first once, as NInfer does: each window
// ends a stride after the one before, and all are as long as the text allows.
func planWindows(tokens, context, stride int) []window {
	windows := []window{{0, 1, min(tokens, context)}}
	for first := context; first < tokens; first += stride {
		end := min(tokens, first+stride)
		windows = append(windows, window{end - context, first, end})
	}
	return windows
}

// inTurns groups windows so that no group scores more than limit tokens. Only a
// window that is over the limit by itself is cut, and its pieces keep its beginning.
func inTurns(windows []window, limit int) iter.Seq[[]window] {
	return func(yield func([]window) bool) {
		var turn []window
		for _, w := range windows {
			for first := w.first; first < w.end; first += limit {
				piece := window{w.begin, first, min(w.end, first+limit)}
				if len(turn) > 0 && piece.end-turn[0].first > limit {
					if !yield(turn) {
						return
					}
					turn = nil
				}
				turn = append(turn, piece)
			}
		}
		yield(turn)
	}
}
