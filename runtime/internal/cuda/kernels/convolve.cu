// convolve_span: the convolution of backend.Convolution, whose taps differ from
// column to column.
//
// Launch: one block per column. Bound by latency.

#include "device.cuh"
#include "step.cuh"

struct ConvolveArgs {
  Step step;
  Target out;
  const float* x;             // [columns, width]
  const float* coefficients;  // [columns, coefficient_stride], from the first that is used
  const float* base;          // [taps, width]
  int width, coefficient_stride;
  int taps, group_size;
  int add;
};

KERNEL convolve_span(const __grid_constant__ ConvolveArgs args) {
  const size_t column = blockIdx.x;
  const int taps = min(args.taps, int(column) - args.step.spans[args.step.columns[column].span].first_column + 1);
  const float* coefficients = args.coefficients + column * args.coefficient_stride;
  follow_previous();
  for (int c = threadIdx.x; c < args.width; c += blockDim.x) {
    float sum = args.add ? static_cast<const float*>(args.out.values)[column * args.out.stride + c] : 0;
    for (int t = 0; t < taps; t++) {
      const float tap = args.base[t * args.width + c] + coefficients[(t * args.width + c) / args.group_size];
      sum = fmaf(tap, args.x[(column - t) * args.width + c], sum);
    }
    args.out.set(column, c, sum);
  }
}
