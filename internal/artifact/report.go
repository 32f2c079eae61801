package artifact

import (
	"bytes"
	"encoding/json"
	"fmt"
)

// A report describes the objects of a directory, whose size has a limit too.
const (
	// MaxReportBytes is the longest report that is read.
	MaxReportBytes   = 128 << 20
	maxReportRecords = 1 << 19
)

// DecodeReport fills into with those members of a conversion's report that it has.
func DecodeReport(text []byte, into any) error {
	if len(text) > MaxReportBytes {
		return fmt.Errorf("it is longer than the limit of %d MiB", MaxReportBytes>>20)
	}
	text = bytes.TrimPrefix(text, []byte("\ufeff"))
	// Empty records take no memory, so they can be counted before any is kept.
	var counted struct{ Files, Methods, Resources, Auxiliaries []struct{} }
	if err := json.Unmarshal(text, &counted); err != nil {
		return err
	}
	if n := len(counted.Files) + len(counted.Methods) + len(counted.Resources) + len(counted.Auxiliaries); n > maxReportRecords {
		return fmt.Errorf("it lists %d files and objects, above the limit of %d", n, maxReportRecords)
	}
	return json.Unmarshal(text, into)
}
