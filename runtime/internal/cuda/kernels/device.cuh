// Thin wrappers of the instructions and reductions that the kernels share.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <stdint.h>

#define DEVICE __device__ __forceinline__
#define KERNEL extern "C" __global__ void

using bf16 = __nv_bfloat16;

constexpr int kWarp = 32;
constexpr unsigned kAllLanes = 0xFFFFFFFFu;

// The shared memory that a launch asks for.
extern __shared__ __align__(16) uint8_t shared[];

// From sm_90 on a kernel may start before the previous one ends, to fetch what
// does not depend on it. Every thread must call wait_for_previous before it
// touches anything that a kernel of the same step reads or writes, and before it
// exits. Such memory must not be read through __ldg or a __restrict__ pointer,
// whose loads may be moved above the wait.
DEVICE void let_next_start() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

DEVICE void wait_for_previous() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

// For kernels that have nothing to fetch ahead.
DEVICE void follow_previous() {
  let_next_start();
  wait_for_previous();
}

DEVICE int lane_id() { return threadIdx.x % kWarp; }

// The shuffle tells the compiler that the value is the same across the warp.
DEVICE int warp_id() { return __shfl_sync(kAllLanes, threadIdx.x / kWarp, 0); }

DEVICE uint32_t shared_address(const void* p) { return static_cast<uint32_t>(__cvta_generic_to_shared(p)); }

// Starts a copy of 16 bytes to shared memory, or of zeros when !valid.
DEVICE void copy_async(uint32_t to, const void* from, bool valid) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(from), "r"(valid ? 16 : 0) : "memory");
}

// An evict-first hint would suit weights, but ptxas 12.9 turns cp.async with a
// cache hint and a warp-uniform address into an illegal instruction.
DEVICE void copy_async(uint32_t to, const void* from) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(to), "l"(from) : "memory");
}

DEVICE void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

template <int kStillPending>
DEVICE void wait_for_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(kStillPending) : "memory");
}

// sum[16x8] += a[16x16] * b[16x8], BF16 into FP32. With g = lane / 4 and
// c = lane % 4, a lane holds sum[g][2c], sum[g][2c+1] and the same of row g + 8.
DEVICE void mma(float (&sum)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
      : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

// Loads four 8x8 matrices of 16-bit values; lane i names row i % 8 of matrix i / 8.
DEVICE void load_matrices(uint32_t (&m)[4], uint32_t row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
               : "=r"(m[0]), "=r"(m[1]), "=r"(m[2]), "=r"(m[3])
               : "r"(row)
               : "memory");
}

DEVICE void load_matrices_transposed(uint32_t (&m)[4], uint32_t row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];"
               : "=r"(m[0]), "=r"(m[1]), "=r"(m[2]), "=r"(m[3])
               : "r"(row)
               : "memory");
}

// A pair is two BF16 values in one word, the first in the low half.
DEVICE uint32_t make_pair(float first, float second) {
  uint32_t pair;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
  return pair;
}

DEVICE float pair_first(uint32_t pair) { return __uint_as_float(pair << 16); }
DEVICE float pair_second(uint32_t pair) { return __uint_as_float(pair & 0xFFFF0000u); }

DEVICE uint32_t pair_fma(uint32_t a, uint32_t b, uint32_t c) {
  uint32_t result;
  asm("fma.rn.bf16x2 %0, %1, %2, %3;" : "=r"(result) : "r"(a), "r"(b), "r"(c));
  return result;
}

// (value & mask) | rest, in one instruction.
DEVICE uint32_t mask_into(uint32_t value, uint32_t mask, uint32_t rest) {
  uint32_t result;
  asm("lop3.b32 %0, %1, %2, %3, 0xEA;" : "=r"(result) : "r"(value), "r"(mask), "r"(rest));
  return result;
}

constexpr uint32_t kBothHalves = 0x00010001u;

// Widens the small float in the low bits of each half exactly: its fields move to
// their places in a BF16, and a power of two makes up for the exponent's bias.
template <int kExponentBits, int kMantissaBits>
DEVICE uint32_t widen_pair(uint32_t codes) {
  constexpr int kBits = kExponentBits + kMantissaBits, kBias = (1 << (kExponentBits - 1)) - 1;
  const uint32_t magnitude = codes << (7 - kMantissaBits) & (((1u << kBits) - 1) << (7 - kMantissaBits)) * kBothHalves;
  return pair_fma(mask_into(codes << (15 - kBits), 0x8000 * kBothHalves, magnitude), ((254 - kBias) << 7) * kBothHalves, 0);
}

// Widens the signed integer in the low bits of each half exactly. Placed in the
// mantissa of 128.0, the bits below its sign read as 128 more than they are. The sign
// goes into the amount that is taken off again.
template <int kBits>
DEVICE uint32_t widen_integers(uint32_t codes) {
  constexpr uint32_t kSign = 1u << (kBits - 1), k128 = 0x4300 * kBothHalves, kMinus128 = 0xC300 * kBothHalves, kOne = 0x3F80 * kBothHalves;
  return pair_fma(mask_into(codes, (kSign - 1) * kBothHalves, k128), kOne, mask_into(codes, kSign * kBothHalves, kMinus128));
}

// Writes to a buffer that is FP32, or BF16 if it is an operand.
struct Target {
  void* values;
  int stride;
  int operand;

  DEVICE void set(size_t column, int i, float value) const {
    if (operand) static_cast<bf16*>(values)[column * stride + i] = value;
    else static_cast<float*>(values)[column * stride + i] = value;
  }
};

// Sums over each aligned group of kLanes lanes; all of them get the result.
template <int kLanes = kWarp>
DEVICE float lane_sum(float value) {
#pragma unroll
  for (int step = kLanes / 2; step > 0; step /= 2) value += __shfl_xor_sync(kAllLanes, value, step);
  return value;
}

template <int kLanes = kWarp, class T>
DEVICE T lane_max(T value) {
#pragma unroll
  for (int step = kLanes / 2; step > 0; step /= 2) value = max(value, __shfl_xor_sync(kAllLanes, value, step));
  return value;
}

// Sums over the block; every thread gets the result.
DEVICE float block_sum(float value) {
  __shared__ float warp_sums[kWarp];
  value = lane_sum(value);
  if (lane_id() == 0) warp_sums[threadIdx.x / kWarp] = value;
  __syncthreads();
  value = lane_sum(lane_id() < blockDim.x / kWarp ? warp_sums[lane_id()] : 0.0f);
  __syncthreads();
  return value;
}

// Maps floats to integers that compare in the same order. Adding zero makes -0 tie with +0.
DEVICE uint32_t ordered_bits(float value) {
  const uint32_t bits = __float_as_uint(value + 0.0f);
  return bits >> 31 ? ~bits : bits | 1u << 31;
}

DEVICE float from_ordered_bits(uint32_t bits) { return __uint_as_float(bits >> 31 ? bits ^ 1u << 31 : ~bits); }

DEVICE float fast_exp2(float x) {
  float result;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x));
  return result;
}

DEVICE float sigmoid(float x) { return __fdividef(1.0f, 1.0f + __expf(fminf(-x, 80.0f))); }
DEVICE float silu(float x) { return x * sigmoid(x); }
