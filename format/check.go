package format

import (
	"errors"
	"fmt"
)

// check applies the rules that relate the records of a directory to each other.
func (d *Directory) check() error {
	payload, err := d.checkFiles()
	if err != nil {
		return err
	}
	objects, err := d.checkObjects(payload)
	if err != nil {
		return err
	}
	if err := d.checkComponents(objects); err != nil {
		return err
	}
	for _, b := range d.Bindings {
		if err := objects.checkBinding(b); err != nil {
			return fmt.Errorf("parameter %q: %w", b.Name, err)
		}
	}
	return d.checkUses(objects)
}

func (d *Directory) checkFiles() (payload int64, err error) {
	if len(d.Files) == 0 {
		return 0, errors.New("the directory lists no files")
	}
	seen := map[string]bool{}
	for _, s := range d.Files {
		if seen[s.Path] {
			return 0, fmt.Errorf("part %q is listed twice", s.Path)
		}
		if s.PayloadBytes > maxPayload-payload {
			return 0, errors.New("the payload is impossibly large")
		}
		seen[s.Path] = true
		payload += s.PayloadBytes
	}
	return payload, nil
}

// An objectIndex finds objects by id.
type objectIndex map[string]*Object

func (d *Directory) checkObjects(payload int64) (objectIndex, error) {
	if len(d.Objects) == 0 {
		return nil, errors.New("the directory lists no objects")
	}
	objects, end := objectIndex{}, int64(0)
	for i, o := range d.Objects {
		switch {
		case objects[o.ID] != nil:
			return nil, fmt.Errorf("object %q is listed twice", o.ID)
		case o.Offset < end:
			return nil, fmt.Errorf("object %q starts at %d, before the previous one ends at %d", o.ID, o.Offset, end)
		case o.Bytes > payload-o.Offset:
			return nil, fmt.Errorf("object %q ends beyond the payload's %d bytes", o.ID, payload)
		}
		objects[o.ID], end = &d.Objects[i], o.Offset+o.Bytes
	}
	return objects, nil
}

func (objects objectIndex) checkReference(id string, kind Kind) error {
	if o := objects[id]; o == nil || o.Kind != kind {
		return fmt.Errorf("there is no %s object %q", kind, id)
	}
	return nil
}

func (d *Directory) checkComponents(objects objectIndex) error {
	if len(d.Components) > maxComponents {
		return fmt.Errorf("the directory lists %d components, above the limit of %d", len(d.Components), maxComponents)
	}
	names := map[string]bool{}
	for _, c := range d.Components {
		names[c.Name] = true
	}
	if !names["text"] {
		return errors.New(`the directory has no component "text"`)
	}
	for _, c := range d.Components {
		if c.Target != "" && !names[c.Target] {
			return fmt.Errorf("component %q targets %q, which is absent", c.Name, c.Target)
		}
		for _, r := range c.Resources {
			if err := objects.checkReference(r.Object, KindResource); err != nil {
				return fmt.Errorf("resource %q of component %q: %w", r.Role, c.Name, err)
			}
		}
	}
	return nil
}

func (objects objectIndex) checkBinding(b Binding) error {
	if b.Object != "" {
		return objects.checkReference(b.Object, KindTensor)
	}
	var total int64
	for _, p := range b.Parts {
		if err := objects.checkReference(p.Object, KindTensor); err != nil {
			return err
		}
		if count := objects[p.Object].Elements(); p.End > count {
			return fmt.Errorf("range [%d, %d] exceeds the %d elements of object %q", p.Begin, p.End, count, p.Object)
		}
		if total += p.End - p.Begin; total < 0 {
			return errors.New("its parts have more than 2^63-1 elements")
		}
	}
	return nil
}

func (d *Directory) checkUses(objects objectIndex) error {
	bound := map[string]bool{}
	for _, b := range d.Bindings {
		bound[b.Name] = true
	}
	seen := map[[2]string]bool{}
	for _, u := range d.Uses {
		key := [2]string{u.Parameter, u.Input}
		if !bound[u.Parameter] {
			return fmt.Errorf("parameter %q has a use but no binding", u.Parameter)
		}
		if seen[key] {
			return fmt.Errorf("the use of %q at %q is listed twice", u.Parameter, u.Input)
		}
		seen[key] = true
		for _, b := range u.Auxiliaries {
			if err := objects.checkBinding(b); err != nil {
				return fmt.Errorf("auxiliary %q of %q: %w", b.Name, u.Parameter, err)
			}
		}
	}
	return nil
}

// checkStorage applies the rules that wait for an object's first use, so that
// an unknown format does no harm to a reader that never needs it.
func (o Object) checkStorage() error {
	if o.Kind == KindResource {
		if o.Encoding != rawEncoding {
			return fmt.Errorf("object %q has the unknown encoding %q", o.ID, o.Encoding)
		}
		return nil
	}
	want, err := NewTensor(o.ID, o.Format, o.Shape)
	switch {
	case err != nil:
		return err
	case o.Layout != want.Layout:
		return fmt.Errorf("object %q has layout %q, but format %s needs %q", o.ID, o.Layout, o.Format, want.Layout)
	case o.Bytes != want.Bytes:
		return fmt.Errorf("object %q has %d bytes, but shape %v in %s takes %d", o.ID, o.Bytes, o.Shape, o.Format, want.Bytes)
	case o.Offset%tensorAlignment != 0:
		return fmt.Errorf("object %q starts at %d, which is not a multiple of %d", o.ID, o.Offset, tensorAlignment)
	}
	return nil
}
