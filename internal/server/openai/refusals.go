package openai

import (
	"encoding/json"
	"slices"

	"ninferkit/internal/ordered"
	"ninferkit/internal/server"
)

const (
	useTools      = "declare them as tools"
	noConstraints = "constrain the output with a JSON Schema in response_format of a chat request"
	noAudio       = "this server neither hears nor speaks"
	oneSampler    = "the sampler has temperature, top_p, top_k, min_p, presence_penalty and frequency_penalty"
)

// refusals lists the fields that ask for something the server would fail to
// deliver. Each is accepted with a value that asks for nothing.
var refusals = []struct {
	field, code string
	neutral     func(value any) bool
	reason      string
}{
	{"functions", "legacy_tools_not_supported", isEmpty, useTools},
	{"function_call", "legacy_tools_not_supported", oneOf("auto", "none"), useTools},
	{"grammar", "constrained_decoding_not_supported", isEmpty, noConstraints},
	{"json_schema", "constrained_decoding_not_supported", never, noConstraints},
	{"structured_outputs", "constrained_decoding_not_supported", never, noConstraints},
	{"guided_json", "constrained_decoding_not_supported", never, noConstraints},
	{"guided_regex", "constrained_decoding_not_supported", never, noConstraints},
	{"guided_choice", "constrained_decoding_not_supported", never, noConstraints},
	{"guided_grammar", "constrained_decoding_not_supported", never, noConstraints},
	{"logit_bias", "logit_bias_not_supported", everyMember(isNumber(0)), oneSampler},
	{"repetition_penalty", "repetition_penalty_not_supported", isNumber(1), oneSampler},
	{"n", "n_not_supported", isNumber(1), "send one request for each answer"},
	{"best_of", "best_of_not_supported", isNumber(1), "send one request for each answer"},
	{"suffix", "suffix_not_supported", isEmpty, "write the model's own fill-in-the-middle tokens in the prompt"},
	{"store", "store_not_supported", oneOf(false), "only /v1/responses stores answers"},
	{"verbosity", "verbosity_not_supported", oneOf("medium"), "ask for the length in the prompt"},
	{"moderation", "moderation_not_supported", never, "this server does not moderate"},
	{"web_search_options", "web_search_not_supported", never, "this server does not search the web"},
	{"mm_processor_kwargs", "mm_processor_kwargs_not_supported", everyMember(oneOf(nil)), "the artifact says how media are prepared"},
	{"modalities", "modality_not_supported", isTextModality, noAudio},
	{"audio", "modality_not_supported", never, noAudio},
}

func refuseUnsupported(f *server.Fields) {
	for _, r := range refusals {
		if value := f.Value(r.field); value != nil && !r.neutral(value) {
			f.Refuse(r.field, r.code, "is not supported with this value: %s", r.reason)
		}
	}
}

func never(any) bool { return false }

// oneOf takes scalars only, which can be compared with any value.
func oneOf(scalars ...any) func(any) bool {
	return func(value any) bool { return slices.Contains(scalars, value) }
}

func isNumber(want float64) func(any) bool {
	return func(value any) bool {
		number, _ := value.(json.Number)
		got, err := number.Float64()
		return err == nil && got == want
	}
}

func isEmpty(value any) bool {
	list, ok := value.([]any)
	return value == "" || ok && len(list) == 0
}

func everyMember(neutral func(any) bool) func(any) bool {
	return func(value any) bool {
		object, ok := value.(ordered.Object)
		return ok && !slices.ContainsFunc(object, func(m ordered.Member) bool { return !neutral(m.Value) })
	}
}

func isTextModality(value any) bool {
	list, _ := value.([]any)
	return len(list) == 1 && list[0] == "text"
}
