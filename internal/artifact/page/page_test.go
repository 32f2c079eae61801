package page

import (
	"math"
	"strings"
	"testing"

	"ninferkit/format"
	"ninferkit/internal/artifact"
	"ninferkit/internal/artifact/artifacttest"
	"ninferkit/internal/artifact/compat"
	"ninferkit/internal/artifact/inspect"
	"ninferkit/internal/pipeline"
)

func TestTheLargestMixture(t *testing.T) {
	layout := artifacttest.MoE.Plan(t)
	index := artifact.NewIndex(&layout.Directory)
	const downs = "text/layers/7/moe/experts/*/down"
	var conversion Conversion
	for _, object := range index.Objects {
		method := pipeline.Method{Object: object.ID, Format: object.Format, Error: pipeline.Error{Relative: 0.01}}
		if object.ID == index.Pieces("text/layers/7/moe/experts/0/down")[0].ID {
			method.Error.Relative = 0.25
			for _, b := range index.Bindings {
				if allExperts(b.Name) == downs {
					method.Parameters = append(method.Parameters, b.Name)
				}
			}
		}
		if object.Kind == format.KindTensor {
			conversion.Methods = append(conversion.Methods, method)
		}
	}
	p := newPage(inspect.Describe("F", layout, compat.Check(index.Directory, nil), inspect.Options{}), index, &conversion, nil)

	text := p.Maps[0]
	c := text.cells[[2]string{"7", "moe/experts/*/down"}]
	if len(text.Layers) != 40 || c.Weights != 256*2048*512 || math.Abs(c.Relative()-0.25) > 1e-9 || p.Heat(c.Relative()) != 100 {
		t.Errorf("%d layers, and the cell %+v", len(text.Layers), c)
	}
	if len(p.Worst) != worstShown || p.Worst[0].Name != downs {
		t.Errorf("the worst of %d tensors is %s", len(p.Worst), p.Worst[0].Name)
	}
	var html strings.Builder
	artifacttest.Check(t, p.Write(&html))
	if html.Len() > 200<<10 {
		t.Errorf("the page of %d bindings takes %d bytes", len(index.Bindings), html.Len())
	}
	for _, unwanted := range []string{"ZgotmplZ", "NaN", "src=", "href=", "url("} {
		if strings.Contains(html.String(), unwanted) {
			t.Errorf("the page holds %q", unwanted)
		}
	}
}
