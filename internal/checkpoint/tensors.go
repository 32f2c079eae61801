package checkpoint

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// ErrNoTensor is wrapped by the error for a tensor that has not been loaded.
var ErrNoTensor = errors.New("no such tensor")

// Tensor returns the tensor of that name, whichever wrappers (see [Role]) the
// checkpoint gives it.
func (c *Checkpoint) Tensor(name string) (*Tensor, error) {
	switch found := c.tensors[Role(name)]; len(found) {
	case 0:
		return nil, fmt.Errorf("%s: %w %q", c.label, ErrNoTensor, name)
	case 1:
		return found[0], nil
	default:
		return nil, c.twins(found[0], found[1])
	}
}

func (c *Checkpoint) twins(a, b *Tensor) error {
	return fmt.Errorf("%s: both %q in %s and %q in %s stand for one tensor; remove one", c.label, a.Name, a.File, b.Name, b.File)
}

// HasAdapter reports whether a LoRA adapter lies beside the weights.
func (c *Checkpoint) HasAdapter() bool {
	names, _ := c.FileNames() // Load has reported any failure
	return slices.ContainsFunc(names, func(name string) bool { return strings.HasPrefix(name, "adapter_model.") })
}

// TensorNames returns the names of all tensors, sorted, with those of shards
// that did not have to be fetched.
func (c *Checkpoint) TensorNames() []string {
	var names []string
	for _, tensors := range c.tensors {
		for _, tensor := range tensors {
			names = append(names, tensor.Name)
		}
	}
	for name, shard := range c.index {
		if c.shards[shard] == nil {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Unindexed reports whether the checkpoint has an index that omits the tensor.
func (c *Checkpoint) Unindexed(t *Tensor) bool {
	return c.index != nil && c.index[t.Name] == ""
}
