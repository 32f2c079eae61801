// Package hub downloads model files from the Hugging Face Hub.
//
// [Client.Open] pins a revision to a commit, and [Snapshot.Fetch] brings single
// files of it into the cache that huggingface_hub uses, with that library's
// layout and locks. A download resumes where it stopped, and enters the cache
// only once its size and hash are right. [Snapshot.OpenFile] reads parts of a
// file instead, through range requests. The token goes to the endpoint alone.
package hub

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"
)

// An ID names a model repository at a branch, tag or commit.
type ID struct {
	Repo     string // ORG/NAME
	Revision string
}

var (
	idPattern     = regexp.MustCompile(`^(\w[\w.-]{0,95}/\w[\w.-]{0,95})(?:@(\w[\w./+-]*))?$`)
	commitPattern = regexp.MustCompile(`^[0-9a-f]{40}$`)
	// A file's ETag is its Git blob hash or, for a large file, its SHA-256.
	hashPattern = regexp.MustCompile(`^([0-9a-f]{40}|[0-9a-f]{64})$`)
)

// ParseID reads ORG/NAME[@REVISION], and reports whether text has that form.
func ParseID(text string) (ID, bool) {
	match := idPattern.FindStringSubmatch(text)
	if match == nil || strings.Contains(text, "..") || strings.Contains(match[1], "--") || !isFileName(cmp.Or(match[2], "main")) {
		return ID{}, false
	}
	return ID{Repo: match[1], Revision: cmp.Or(match[2], "main")}, true
}

// ParseFile reads ORG/NAME/FILE[@REVISION], and reports whether text has that form.
func ParseFile(text string) (id ID, name string, ok bool) {
	path, revision, pinned := strings.Cut(text, "@")
	segments := strings.SplitN(path, "/", 3)
	if len(segments) < 3 || !isFileName(segments[2]) {
		return ID{}, "", false
	}
	repo := segments[0] + "/" + segments[1]
	if pinned {
		repo += "@" + revision
	}
	id, ok = ParseID(repo)
	return id, segments[2], ok
}

func (id ID) String() string {
	if id.Revision == "main" {
		return id.Repo
	}
	return id.Repo + "@" + id.Revision
}

// A Client downloads from one endpoint into one cache. Make it with [FromEnvironment].
type Client struct {
	// Progress, if set, is told how many bytes of a Fetch are in the cache.
	// Several goroutines call it.
	Progress func(done, total int64)
	// Note, if set, is told of retries and of falling back on the cache.
	Note func(message string)
	// VerifyAll has every cached file hashed before it is used, however large.
	VerifyAll bool

	endpoint   string
	token      string
	cache      string
	offline    bool
	stall      time.Duration // how long a server may be silent
	backoff    time.Duration // the first pause before a retry
	trustAbove int64         // the size beyond which a cached file is not hashed without cause
}

// FromEnvironment returns a client set up by the variables that
// huggingface_hub reads, and by the token that its login command stores.
func FromEnvironment() (*Client, error) {
	home, err := homeFolder()
	cache := cmp.Or(pathVariable("HF_HUB_CACHE"), pathVariable("HUGGINGFACE_HUB_CACHE"))
	if cache == "" && err != nil {
		return nil, fmt.Errorf("no folder for downloads: %w; set HF_HOME", err)
	}
	stall := 30 * time.Second
	if timeout, err := time.ParseDuration(os.Getenv("HF_HUB_DOWNLOAD_TIMEOUT") + "s"); err == nil && timeout > 0 {
		stall = timeout
	}
	return &Client{
		endpoint:   strings.TrimRight(cmp.Or(os.Getenv("HF_ENDPOINT"), "https://huggingface.co"), "/"),
		token:      findToken(home),
		cache:      cmp.Or(cache, filepath.Join(home, "hub")),
		offline:    slices.Contains([]string{"1", "ON", "YES", "TRUE"}, strings.ToUpper(os.Getenv("HF_HUB_OFFLINE"))),
		stall:      stall,
		backoff:    time.Second,
		trustAbove: alwaysHashed,
	}, nil
}

func homeFolder() (string, error) {
	if home := pathVariable("HF_HOME"); home != "" {
		return home, nil
	}
	if cache := pathVariable("XDG_CACHE_HOME"); cache != "" {
		return filepath.Join(cache, "huggingface"), nil
	}
	user, err := os.UserHomeDir()
	if err != nil {
		return "", err
	}
	return filepath.Join(user, ".cache", "huggingface"), nil
}

// pathVariable reads a variable that holds a path, which may start with "~/".
func pathVariable(name string) string {
	path := os.Getenv(name)
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		if user, err := os.UserHomeDir(); err == nil {
			return filepath.Join(user, rest)
		}
	}
	return path
}

func findToken(home string) string {
	if token := strings.TrimSpace(os.Getenv("HF_TOKEN")); token != "" {
		return token
	}
	path := pathVariable("HF_TOKEN_PATH")
	if path == "" && home != "" {
		path = filepath.Join(home, "token")
	}
	stored, _ := os.ReadFile(path) // most users have none
	return strings.TrimSpace(string(stored))
}

func (c *Client) notef(format string, args ...any) {
	if c.Note != nil {
		c.Note(fmt.Sprintf(format, args...))
	}
}
