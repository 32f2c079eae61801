package engine_test

import (
	"context"
	"fmt"
	"log"

	"ninferkit/runtime/engine"
)

func Example() {
	path, remove := tinyArtifact() // any .ninfer file
	defer remove()

	ctx := context.Background()
	e, err := engine.Open(ctx, path, engine.Options{Device: "cpu", MaxContext: 256})
	if err != nil {
		log.Fatal(err)
	}
	defer e.Close()

	// "Hello!" in the model's chat format, and the token that ends a turn. A program
	// gets them from a tokenizer that it builds of e.Resource("tokenizer.json").
	prompt, endOfTurn := []int32{2001, 290, 198, 518, 0, 2002, 198, 2001, 295, 198, 2024, 266, 2025, 266}, int32(2002)

	generation, err := e.Generate(ctx, engine.Request{Prompt: prompt, MaxTokens: 32, StopTokens: []int32{endOfTurn}})
	if err != nil {
		log.Fatal(err)
	}
	for token := range generation.Tokens() {
		fmt.Print(token.ID, " ")
	}
	result, err := generation.Wait()
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Finish)
	// Output: 518 0 588 449 389 526 30 2002 stop
}
