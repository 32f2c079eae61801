// The one translation unit behind kernels.fatbin; `make kernels` compiles it.
//
// Every kernel takes a single struct by value, which has a twin of the same
// layout in the Go file that launches it. The conformance suite holds each stage
// to a float64 reference.

#include "activate.cu"
#include "attend.cu"
#include "attend_append.cu"
#include "attend_hopper.cu"
#include "attend_merge.cu"
#include "attend_narrow.cu"
#include "convolve.cu"
#include "delta_net.cu"
#include "delta_net_long.cu"
#include "embed.cu"
#include "experts_narrow.cu"
#include "experts_route.cu"
#include "gather.cu"
#include "norm.cu"
#include "product_a8.cu"
#include "product_hopper.cu"
#include "product_narrow.cu"
#include "product_stage.cu"
#include "product_wide.cu"
#include "repack.cu"
#include "roofline.cu"
#include "sample.cu"
#include "swiglu.cu"
