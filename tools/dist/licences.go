package main

import (
	"fmt"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
)

var legalName = regexp.MustCompile(`(?i)^(licen[cs]e|copying|notice|patents)([-.](txt|md|mit|bsd|apache))?$`)

// addLicences adds the terms of Go and of every module that the programs link.
// A package that a module has taken from elsewhere may have terms of its own.
func (c contents) addLicences(goCommand func(...string) (string, error)) error {
	goroot, err := goCommand("env", "GOROOT")
	if err != nil {
		return err
	}
	// Some distributions keep Go's licence one folder up.
	if err := c.addTerms("go", goroot); err != nil && c.addTerms("go", filepath.Dir(goroot)) != nil {
		return err
	}
	const format = "{{if and .Module (not .Module.Main)}}{{.Module.Path}}\t{{.Module.Dir}}\t{{.ImportPath}}\t{{.Dir}}{{end}}"
	packages, err := goCommand("list", "-deps", "-f", format, "./cmd/...")
	if err != nil {
		return err
	}
	for line := range strings.SplitSeq(packages, "\n") {
		fields := strings.Split(line, "\t")
		module, moduleDir, name, dir := fields[0], fields[1], fields[2], fields[3]
		if err := c.addTerms(module, moduleDir); err != nil {
			return err
		}
		for ; name != module; name, dir = path.Dir(name), filepath.Dir(dir) {
			_ = c.addTerms(name, dir) // most have none
		}
	}
	return nil
}

// addTerms adds the licences and notices in dir, and fails if there is none.
func (c contents) addTerms(name, dir string) error {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	var found []string
	for _, entry := range entries {
		if !entry.IsDir() && legalName.MatchString(entry.Name()) {
			found = append(found, entry.Name())
		}
	}
	if len(found) == 0 {
		return fmt.Errorf("%s has no licence in %s, so it cannot be shipped", name, dir)
	}
	return c.add("licenses/"+name+"/", os.DirFS(dir), found...)
}
