// The one translation unit behind kernels.fatbin; `make kernels` compiles it.
//
// Every kernel takes a single struct by value, which has a twin of the same
// layout in the Go file that launches it. The conformance suite holds each stage
// to a float64 reference.

#include "attend.cu"
#include "attend_append.cu"
#include "attend_merge.cu"
#include "delta_net.cu"
#include "embed.cu"
#include "gather.cu"
#include "norm.cu"
#include "product_narrow.cu"
#include "product_wide.cu"
#include "repack.cu"
#include "roofline.cu"
#include "sample.cu"
#include "swiglu.cu"
