package upgrade

import (
	"bytes"
	"encoding/binary"
	"io"
	"os"
	"strings"
	"testing"

	"ninferkit/format"
	"ninferkit/internal/artifact"
	"ninferkit/internal/artifact/artifacttest"
	"ninferkit/internal/fixture/budget"
)

// Whatever is accepted lies within the old file, and binds every parameter of its model soundly.
func FuzzOldFile(f *testing.F) {
	_, path, known := tinyOldFile(f)
	data := artifacttest.Must(os.ReadFile(path))
	sound := string(data[headerBytes:][:binary.LittleEndian.Uint64(data[8:])])
	payload := int64(len(data) - len(oldFront(2, sound)))
	f.Add(uint8(2), uint16(0), uint8(0), "", int32(0))
	f.Add(uint8(2), uint16(strings.Index(sound, `"offset":0`)+9), uint8(1), "1152921504606846976", int32(0))
	f.Add(uint8(2), uint16(strings.Index(sound, "text/final_norm")), uint8(15), "mlp/down_projection"+divisorSuffix, int32(-1))
	f.Add(uint8(1), uint16(1), uint8(strings.Index(sound, `"objects"`)-1), `"model_id":"tiny",`, int32(300))
	f.Fuzz(func(t *testing.T, version uint8, at uint16, cut uint8, inserted string, growth int32) {
		begin := int(at) % len(sound)
		text := sound[:begin] + inserted + sound[min(begin+int(cut), len(sound)):]
		p, err := prepare(known, hollow(int(version), text, max(payload+int64(growth), -100)), false)
		if err != nil {
			return
		}
		for _, o := range p.old.objects {
			if o.Offset < 0 || o.Offset+o.Bytes > p.old.payload.Size() {
				t.Errorf("%+v lies outside the %d bytes", o, p.old.payload.Size())
			}
		}
		if _, err := format.Arrange(p.directory, "m", 0); err != nil {
			return
		}
		model, faults := artifact.ReadModel(&p.directory)
		if len(faults) > 0 {
			t.Fatal(faults)
		}
		index := artifact.NewIndex(&p.directory)
		for _, parameter := range model.Parameters() {
			if err := index.CheckBinding(parameter); err != nil {
				t.Error(err)
			}
		}
	})
}

func TestALongDirectoryIsRefusedInLittleMemory(t *testing.T) {
	if !budget.Capped(t, 64<<20) {
		return
	}
	for _, length := range []uint64{4<<20 + 1, 1 << 40, 1<<64 - 1} {
		front := binary.LittleEndian.AppendUint64([]byte("NINFER\x00\x02"), length)
		if _, err := readOld(io.NewSectionReader(bytes.NewReader(front), 0, 1<<50)); err == nil || !strings.Contains(err.Error(), "the limit is 4194304") {
			t.Errorf("a directory of %d bytes gives %v", length, err)
		}
	}
}

// readObjects takes as many objects at scale 1 as a published file has.
func readObjects(scale int) func() {
	const object = `{"name":"text/layers/0/mlp/down","kind":"tensor","shape":[5120,17408],"format":"Q5G64_F16S","layout":"row-split-k128-v1","offset":0,"bytes":1}`
	file := hollow(1, `{"model_id":"qwen3.6-27b","objects":[`+strings.Repeat(object+",", 1124*scale)+object+`]}`, 1)
	return func() {
		if _, err := prepare(models, file, false); err == nil || !strings.Contains(err.Error(), "so does an earlier one") {
			panic(err)
		}
	}
}

func TestReadingIsProportional(t *testing.T) { budget.Proportional(t, readObjects) }

func BenchmarkScaleOldDirectory(b *testing.B) { budget.Scale(b, readObjects) }
