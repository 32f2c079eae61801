package main

import (
	"fmt"
	"io"
	"os"
	"unicode/utf8"

	urfave "github.com/urfave/cli/v2"

	"ninferkit/internal/cli"
)

// maxTextBytes is some 60 million tokens, which would take a GPU hours.
const maxTextBytes = 256 << 20

// readFile reads the file that a flag names.
func readFile(flag, path string, limit int64) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("--%s: %w", flag, err)
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, limit+1))
	if err != nil {
		return nil, fmt.Errorf("--%s: %w", flag, err)
	}
	if len(data) == 0 || int64(len(data)) > limit {
		return nil, fmt.Errorf("--%s: %s must hold from 1 byte to %s", flag, path, cli.FormatSize(limit))
	}
	return data, nil
}

func readText(c *urfave.Context) ([]byte, error) {
	path := c.String("text")
	if path == "" {
		return nil, cli.Usagef("missing --text")
	}
	text, err := readFile("text", path, maxTextBytes)
	if err == nil && !utf8.Valid(text) {
		return nil, fmt.Errorf("--text: %s is not UTF-8; convert it, for example with iconv", path)
	}
	return text, err
}
