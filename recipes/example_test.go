package recipes_test

import (
	"errors"
	"fmt"
	"log"

	"ninferkit/format/quant"
	"ninferkit/recipes"
)

func ExampleResolve() {
	recipe, err := recipes.Parse("my.yaml", []byte(`
version: 1
rules:
  - match: text/layers/*/mlp/{gate,up}
    format: q4_g64_fp16
  - match: text/*
    layers: [1]
    format: q8_g32_fp16
`))
	if err != nil {
		log.Fatal(err)
	}
	var model recipes.Model
	for _, name := range []string{"text/layers/0/mlp/gate", "text/layers/0/mlp/up", "text/layers/0/mlp/down", "text/layers/1/mlp/up"} {
		model.Parameters = append(model.Parameters, recipes.Parameter{Name: name, Shape: []int64{256, 256}, Format: quant.BF16})
	}
	choices, err := recipes.Resolve(model, recipe)
	if err != nil {
		log.Fatal(err)
	}
	for _, c := range choices.Parameters {
		fmt.Println(c.Name, c.Selections[0].Format, c.Selections[0].Method)
	}
	// Output:
	// text/layers/0/mlp/gate q4_g64_fp16 grouped_absmax
	// text/layers/0/mlp/up q4_g64_fp16 grouped_absmax
	// text/layers/0/mlp/down bf16 cast_direct
	// text/layers/1/mlp/up q8_g32_fp16 grouped_absmax
}

func ExampleParse_errors() {
	_, err := recipes.Parse("my.yaml", []byte(`version: 1
extends: qwen3_6_27
rules:
  - match: mtp/*
    format: q4_g46_fp16
    activation_polcy: AllowA8
`))
	fmt.Println(err)
	// Output:
	// my.yaml:2:10: no built-in recipe is named "qwen3_6_27"; did you mean "qwen3_6_27b"?
	// my.yaml:5:13: unknown format "q4_g46_fp16"; did you mean "q4_g64_fp16"?
	// my.yaml:6:5: unknown key "activation_polcy"; did you mean "activation_policy"?
}

func ExampleLoad() {
	recipe, err := recipes.Load("qwen3_6_27b_a8_mtp_q4q5")
	if err != nil {
		log.Fatal(err)
	}
	build := recipe.Build()
	fmt.Println(build.Model.Location, build.Components)
	// Output: Qwen/Qwen3.6-27B@6a9e13bd [text vision mtp]
}

func ExampleError() {
	_, err := recipes.Parse("my.yaml", []byte("version: 1\nrequires: sparse\n"))
	if fault, ok := errors.AsType[*recipes.Error](err); ok { // the first of them
		fmt.Println("line", fault.Line, "says:", fault.Message)
	}
	// Output: line 2 says: unknown kind of model "sparse"; choose from dense, moe
}
