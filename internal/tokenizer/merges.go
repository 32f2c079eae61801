package tokenizer

import "fmt"

// CheckMerges reports the first merge that has a part outside the vocabulary or
// that repeats an earlier one. [Load] lets a repeat pass, as Hugging Face does.
func (d *Domain) CheckMerges() error {
	ids, err := d.file.vocabIDs()
	if err != nil {
		return err
	}
	seen := make(map[uint64]bool, len(ids))
	var repeat error
	err = d.file.eachMerge(ids, func(m merge) bool {
		left, hasLeft := ids[m.left]
		right, hasRight := ids[m.right]
		if seen[pairKey(left, right)] && repeat == nil {
			repeat = fmt.Errorf("model.merges lists %q and %q twice", m.left, m.right)
		}
		seen[pairKey(left, right)] = true
		return hasLeft && hasRight
	})
	if err != nil {
		return err
	}
	return repeat
}
