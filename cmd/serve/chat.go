package main

import (
	"errors"
	"slices"

	urfave "github.com/urfave/cli/v2"

	"ninferkit/internal/media"
	"ninferkit/internal/server/client"
	"ninferkit/internal/server/console"
	"ninferkit/internal/server/host"
)

func chatCommand() *urfave.Command {
	return &urfave.Command{
		Name:      "chat",
		Usage:     "talk to an artifact in the terminal",
		UsageText: "serve chat ARTIFACT [--prompt TEXT]... [flags]",
		Flags: slices.Concat([]urfave.Flag{
			&urfave.StringSliceFlag{Name: "prompt", KeepSpace: true, Usage: "answer `TEXT` and exit; each one is a fresh conversation"},
			&urfave.StringFlag{Name: "system", Usage: "begin each conversation with the system message `TEXT`"},
			&urfave.StringSliceFlag{Name: "image", KeepSpace: true, Usage: "show the image in `FILE` with each conversation's first message; implies --vision"},
			&urfave.StringSliceFlag{Name: "video", KeepSpace: true, Usage: "likewise the video in `FILE`, which needs ffmpeg"},
			jsonFlag(),
		}, deviceFlags(), contextFlags(), conversationFlags(), answerFlags(), refusedFlags()),
		Action: runChat,
	}
}

func runChat(c *urfave.Context) (err error) {
	config, err := hostConfig(c)
	if err != nil {
		return err
	}
	shown, err := readAttachments(c)
	if err != nil {
		return err
	}
	config.Engine.Vision = config.Engine.Vision || shown != nil
	h, err := host.Start(c.Context, config)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, h.Close()) }()

	terminal := console.Console{
		Client: client.New(h.URL()), System: c.String("system"), Shown: shown, JSON: c.Bool("json"),
		Out: c.App.Writer, Aside: c.App.ErrWriter,
	}
	if terminal.Model, err = terminal.Client.Model(c.Context); err != nil {
		return err
	}
	if c.IsSet("prompt") {
		return terminal.Ask(c.Context, c.StringSlice("prompt"))
	}
	return terminal.Talk(c.Context, c.App.Reader)
}

// readAttachments returns nil if the flags name no file.
func readAttachments(c *urfave.Context) (*client.Attachments, error) {
	var files client.Attachments
	for flag, list := range map[string]*[][]byte{"image": &files.Images, "video": &files.Videos} {
		for _, path := range c.StringSlice(flag) {
			data, err := readFile(flag, path, media.MaxFetchBytes)
			if err != nil {
				return nil, err
			}
			*list = append(*list, data)
		}
	}
	if files.Images == nil && files.Videos == nil {
		return nil, nil
	}
	return &files, nil
}
