// activate: out = f(x + bias), for the functions of backend.Activation.
//
// Launch: one block per column. Bound by memory.

#include "device.cuh"

enum Activation : int { kIdentity, kGELUTanh, kGELUErf };

struct ActivateArgs {
  Target out;
  const float* x;     // [columns, width]
  const float* bias;  // [width], or null
  int width;
  int function;
};

KERNEL activate(const __grid_constant__ ActivateArgs args) {
  follow_previous();
  for (int i = threadIdx.x; i < args.width; i += blockDim.x) {
    float x = args.x[size_t(blockIdx.x) * args.width + i] + (args.bias ? args.bias[i] : 0);
    // (1 + tanh y) / 2 is sigmoid(2y).
    if (args.function == kGELUTanh) x *= sigmoid(1.5957691216f * (x + 0.044715f * x * x * x));
    if (args.function == kGELUErf) x *= 0.5f * erfcf(-0.7071067812f * x);
    args.out.set(blockIdx.x, i, x);
  }
}
