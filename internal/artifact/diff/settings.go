package diff

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"io"
	"strings"

	"ninferkit/format"
	"ninferkit/internal/artifact"
	"ninferkit/internal/ordered"
)

// settings are all that an artifact says beside its values, as text.
type settings struct {
	keys   [][2]string // kind and name
	values map[[2]string]string
	sums   map[string]string // of resources by object, which many roles may share
}

func (s *settings) add(kind, name, value string) {
	s.keys, s.values[[2]string{kind, name}] = append(s.keys, [2]string{kind, name}), value
}

func compareSettings(a, b *artifact.File) ([]Setting, error) {
	inA, errA := readSettings(a, b)
	inB, errB := readSettings(b, a)
	if err := cmp.Or(errA, errB); err != nil {
		return nil, err
	}
	list := []Setting{}
	for _, key := range inA.keys {
		if inA.values[key] != inB.values[key] {
			list = append(list, Setting{key[0], key[1], inA.values[key], inB.values[key]})
		}
	}
	for _, key := range inB.keys {
		if _, ok := inA.values[key]; !ok {
			list = append(list, Setting{key[0], key[1], "", inB.values[key]})
		}
	}
	return list, nil
}

// readSettings leaves out the details of components and parameters that other lacks altogether.
func readSettings(f, other *artifact.File) (*settings, error) {
	s := &settings{values: map[[2]string]string{}, sums: map[string]string{}}
	s.add("name", "of the model", f.Directory.Name())
	for _, c := range f.Components {
		s.add("component", c.Name, "serves "+cmp.Or(c.Target, "requests"))
		if _, ok := other.Component(c.Name); ok {
			if err := s.addComponent(f, c); err != nil {
				return nil, err
			}
		}
	}
	for _, use := range f.Uses {
		if !other.Has(use.Parameter) {
			continue
		}
		terms := []string{cmp.Or(string(use.Policy), "no policy")}
		for _, a := range use.Auxiliaries {
			value, err := f.Scalar(f.Resolve(a))
			if err != nil {
				return nil, fmt.Errorf("%s: auxiliary %q of %q: %w", f.Name, a.Name, use.Parameter, err)
			}
			terms = append(terms, fmt.Sprintf("%s %v", a.Name, value))
		}
		s.add("use", use.Parameter+" at "+use.Input, strings.Join(terms, ", "))
	}
	return s, nil
}

func (s *settings) addComponent(f *artifact.File, c format.Component) error {
	if c.Proposal != nil {
		text := "the whole vocabulary"
		if c.Proposal.Rows > 0 {
			text = fmt.Sprint(c.Proposal.Rows, " rows")
		}
		s.add("component", "proposal", text)
	}
	for _, r := range c.Resources {
		if err := s.hash(f, r.Object); err != nil {
			return err
		}
		s.add("resource", c.Name+"/"+r.Role, s.sums[r.Object])
	}
	config, err := ordered.Parse(c.Config)
	if err != nil {
		return err
	}
	return s.addConfig(c.Name, config)
}

func (s *settings) hash(f *artifact.File, object string) error {
	stored, err := f.Stored.Section(object)
	if err != nil || s.sums[object] != "" {
		return err
	}
	sum := sha256.New()
	_, err = io.CopyN(sum, stored, stored.Size())
	s.sums[object] = fmt.Sprintf("%d bytes, SHA-256 %x", stored.Size(), sum.Sum(nil))
	return err
}

// maxPathBytes is the longest path that is repeated for each key below it. What
// lies under a longer one is compared as a whole.
const maxPathBytes = 200

// addConfig adds each value that is not an object under its dotted path, so the order of keys does not count.
func (s *settings) addConfig(path string, value any) error {
	object, ok := value.(ordered.Object)
	if !ok || len(path) > maxPathBytes {
		text, err := ordered.Style{SortKeys: true}.Marshal(value)
		s.add("config", path, string(text))
		return err
	}
	for _, m := range object {
		if err := s.addConfig(path+"."+m.Key, m.Value); err != nil {
			return err
		}
	}
	return nil
}
