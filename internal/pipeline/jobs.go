package pipeline

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"strconv"

	"ninferkit/format/quant"
	"ninferkit/internal/arch"
	"ninferkit/internal/pipeline/encode"
	"ninferkit/internal/pipeline/plan"
	"ninferkit/internal/pipeline/take"
	"ninferkit/recipes"
)

// makeJobs gives each planned object the readers of its values.
func (c *conversion) makeJobs(found supplies) ([]encode.Job, error) {
	var jobs []encode.Job
	for _, r := range c.plan.Resources {
		jobs = append(jobs, literalJob(r.ID, quant.DTypeU8, c.resources[r.Role].data))
	}
	for _, weight := range c.plan.Weights {
		job := encode.Job{Object: weight.ID}
		for _, m := range weight.Members {
			origin := plan.Origin{Source: m.Source, Parameter: m.Parameter.Name}
			member, label, err := c.member(m, weight.Method, found[origin])
			if err != nil {
				return nil, err
			}
			job.Members, job.Divisor = append(job.Members, member), c.divisors[origin].Weight
			c.labels[weight.ID] = append(c.labels[weight.ID], label)
		}
		c.setEncoders(&job, weight, found)
		jobs = append(jobs, job)
	}
	for _, auxiliary := range c.plan.Auxiliaries {
		jobs = append(jobs, literalJob(auxiliary.ID, quant.DTypeF32, binary.LittleEndian.AppendUint32(nil, math.Float32bits(auxiliary.Value))))
	}
	return jobs, nil
}

func literalJob(id string, dtype quant.DType, data []byte) encode.Job {
	member := encode.Member{Name: id, DType: dtype, Elements: int64(len(data) / dtype.Size()), Data: bytes.NewReader(data)}
	return encode.Job{Object: id, Members: []encode.Member{member}}
}

// member returns the reader of some rows of a parameter, and the report's label for it.
func (c *conversion) member(m plan.Member, method recipes.Method, s supply) (encode.Member, string, error) {
	p := m.Parameter
	member := encode.Member{Name: p.Name, DType: quant.DTypeI32, FirstRow: int(m.Begin)}
	var whole take.View
	if s.Weight == nil { // only the token ids come from no source
		whole = idsView(c.proposalIDs, c.Ranking)
	} else {
		member.Name, member.DType, member.Bits = p.Name+" ("+s.place()+")", s.DType, s.Bits
		var err error
		if whole, err = s.view(c.proposalIDs); err != nil {
			return member, "", fmt.Errorf("reading %s: %w", member.Name, err)
		}
	}
	part := whole
	if m.End-m.Begin < p.Shape[0] {
		part = whole.Rows(p.Shape[0], []arch.Span{{Begin: m.Begin, End: m.End}})
	}
	member.Data, member.Elements = part.Data, part.Data.Size()/int64(member.DType.Size())
	member.Cols = int(member.Elements / (m.End - m.Begin))
	if method == recipes.ImportEncoded {
		member.Import = part.Encoded.Import
	}
	return member, part.Label, nil
}

func (s supply) view(shortlist []int32) (take.View, error) {
	if s.source.artifact != nil && !s.from.Shortlist {
		return take.Whole(s.Weight, s.source.location), nil
	}
	return take.From(s.Weight, s.source.location, s.from, shortlist)
}

func (s supply) place() string {
	if s.source.artifact != nil {
		return "in " + s.source.location
	}
	return "tensor " + strconv.Quote(s.Name) + " of " + s.source.Path(s.File)
}

func idsView(ids []int32, ranking string) take.View {
	var data []byte
	for _, id := range ids {
		data = binary.LittleEndian.AppendUint32(data, uint32(id))
	}
	if ranking == "" {
		ranking = "merge order"
	}
	return take.View{Data: io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data))), Label: "shortlist(" + ranking + ")"}
}
