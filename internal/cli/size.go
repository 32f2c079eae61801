package cli

import (
	"fmt"
	"math/big"
	"regexp"
	"strings"
)

var (
	sizePattern = regexp.MustCompile(`^(\d+(?:\.\d+)?) ?([a-z]*)$`)
	sizeUnits   = map[string]int64{
		"": 1, "b": 1,
		"kb": 1e3, "mb": 1e6, "gb": 1e9, "tb": 1e12,
		"kib": 1 << 10, "mib": 1 << 20, "gib": 1 << 30, "tib": 1 << 40,
	}
)

// ParseSize reads a number of bytes such as "400000", "1.5GB" or "15GiB".
// A fraction of a byte is dropped.
func ParseSize(text string) (int64, error) {
	match := sizePattern.FindStringSubmatch(strings.ToLower(strings.TrimSpace(text)))
	if match == nil || sizeUnits[match[2]] == 0 {
		return 0, fmt.Errorf("%q is not a size; write a number of bytes, or one with a unit such as 500MB or 15GiB", text)
	}
	size, _ := new(big.Rat).SetString(match[1]) // the pattern admits only decimals
	size.Mul(size, big.NewRat(sizeUnits[match[2]], 1))
	whole := new(big.Int).Quo(size.Num(), size.Denom())
	if !whole.IsInt64() {
		return 0, fmt.Errorf("the size %q is too large", text)
	}
	return whole.Int64(), nil
}

// FormatSize writes a number of bytes for people, in binary units: "16.1 GiB".
func FormatSize(bytes int64) string {
	if bytes < 1024 {
		return fmt.Sprintf("%d B", bytes)
	}
	value, prefixes := float64(bytes)/1024, "KMGTPE"
	for value >= 1023.95 { // anything above would print as 1024.0
		value, prefixes = value/1024, prefixes[1:]
	}
	return fmt.Sprintf("%.1f %ciB", value, prefixes[0])
}
