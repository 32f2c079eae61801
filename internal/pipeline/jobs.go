package pipeline

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"math"

	"ninferkit/format/quant"
	"ninferkit/internal/arch"
	"ninferkit/internal/pipeline/encode"
	"ninferkit/internal/pipeline/plan"
)

// makeJobs gives each planned object the readers of its values.
func (c *conversion) makeJobs(tensors map[tensorKey]found) ([]encode.Job, error) {
	var jobs []encode.Job
	for _, r := range c.plan.Resources {
		jobs = append(jobs, literalJob(r.ID, quant.DTypeU8, c.resources[r.Role].data))
	}
	for _, weight := range c.plan.Weights {
		job := encode.Job{Object: weight.ID}
		for _, m := range weight.Members {
			member, label, err := c.member(m, tensors[tensorKey{m.Source, m.Parameter.Source.Name}])
			if err != nil {
				return nil, err
			}
			job.Members = append(job.Members, member)
			c.labels[weight.ID] = append(c.labels[weight.ID], label)
		}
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
func (c *conversion) member(m plan.Member, tensor found) (encode.Member, string, error) {
	p := m.Parameter
	member := encode.Member{Name: p.Name, DType: quant.DTypeI32, FirstRow: int(m.Begin)}
	var whole view
	var err error
	if p.Name == arch.ProposalTokenIDs {
		whole = idsView(c.proposalIDs, c.Ranking)
	} else {
		member.Name = fmt.Sprintf("%s (tensor %q of %s)", p.Name, tensor.Name, tensor.source.Path(tensor.File))
		member.DType = quant.DType(tensor.DType)
		if whole, err = take(tensor, p.Source, c.proposalIDs); err != nil {
			return member, "", fmt.Errorf("reading %s: %w", member.Name, err)
		}
	}
	part := whole
	if m.End-m.Begin < p.Shape[0] {
		part = whole.rows(p.Shape[0], []arch.Span{{Begin: m.Begin, End: m.End}})
	}
	member.Data, member.Elements = part.data, part.data.Size()/int64(member.DType.Size())
	member.Cols = int(member.Elements / (m.End - m.Begin))
	return member, part.label, nil
}

func idsView(ids []int32, ranking string) view {
	var data []byte
	for _, id := range ids {
		data = binary.LittleEndian.AppendUint32(data, uint32(id))
	}
	if ranking == "" {
		ranking = "merge order"
	}
	return view{io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data))), "shortlist(" + ranking + ")"}
}
