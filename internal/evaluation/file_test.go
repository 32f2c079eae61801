package evaluation

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"testing"

	"ninferkit/internal/fixture/budget"
)

const sample = `{"eval_version":1,"artifact":{"file":"m","artifact_id":"a"},"text":{"file":"t","sha256":"s","tokens":9},"context":8,
	"perplexity":6.5,"perplexity_error":0.6,"reference":{"file":"r","artifact_id":"b"},"mean_kld":1e308,"mean_kld_error":5e-324}`

// Results that are read can be shown in a line, and are written and read back unchanged.
func FuzzResults(f *testing.F) {
	f.Add([]byte(sample))
	f.Add([]byte("\ufeff[" + sample + `,{"eval_version":1}]`))
	f.Fuzz(func(t *testing.T, data []byte) {
		results, err := parse(data)
		if err != nil {
			return
		}
		for _, r := range results {
			for _, figure := range r.Figures() {
				if len(figure.Value) > 2000 || strings.Contains(figure.Value, "%!") {
					t.Errorf("%s is shown as %.100s", figure.Name, figure.Value)
				}
			}
		}
		text, _ := json.Marshal(results)
		if again, err := parse(text); err != nil || !reflect.DeepEqual(again, results) {
			t.Errorf("%s is not read back: %v", text, err)
		}
	})
}

func TestLimitsRefuseInLittleMemory(t *testing.T) {
	if !budget.Capped(t, 96<<20) {
		return
	}
	artifact := filepath.Join(t.TempDir(), "m")
	wantRefusal := func(err error, want string) {
		if _, readErr := Saved(artifact, "a"); err != nil || readErr == nil || !strings.Contains(readErr.Error(), want) {
			t.Errorf("got %v and %v, want %q", err, readErr, want)
		}
	}
	wantRefusal(os.WriteFile(artifact+Suffix, []byte("["+strings.Repeat("{},", 1<<20)+"{}]"), 0o666), "limit of 1000")
	wantRefusal(os.Truncate(artifact+Suffix, 1<<30), "limit of 4 MiB")
}

func TestSaveKeepsTheFileReadable(t *testing.T) {
	artifact := filepath.Join(t.TempDir(), "m")
	if err := os.WriteFile(artifact+Suffix, []byte("["+strings.Repeat(sample+",", 999)+sample+"]"), 0o666); err != nil {
		t.Fatal(err)
	}
	err := Save(artifact, Result{Version: Version, Artifact: Artifact{ID: "a"}})
	if saved, _ := Saved(artifact, "a"); err == nil || len(saved) != 1000 {
		t.Errorf("one result too many gives %v, and leaves %d", err, len(saved))
	}
}

func TestConcurrentSavesAreAllKept(t *testing.T) {
	artifact := filepath.Join(t.TempDir(), "m")
	var group sync.WaitGroup
	for i := range 8 {
		group.Go(func() {
			if err := Save(artifact, Result{Version: Version, Artifact: Artifact{ID: "a"}, Text: Text{SHA256: fmt.Sprint(i)}}); err != nil {
				t.Error(err)
			}
		})
	}
	group.Wait()
	if saved, err := Saved(artifact, "a"); len(saved) != 8 {
		t.Errorf("%d of 8 results are kept: %v", len(saved), err)
	}
}
