// What the kernels of attention share. attend_append normalizes, rotates and
// caches; attend scores a share of the keys; attend_merge joins the shares.
//
// Keys are dealt to the splits in tiles, round robin. Which split has a key thus
// depends on neither the sequence's length nor the step's other columns.
#pragma once

#include "device.cuh"
#include "step.cuh"

constexpr int kKeyTile = 32;
constexpr int kMaxHeadDim = 256;
constexpr int kScaleGroup = 64;

// A coding's low five bits are the bits of its codes.
enum Coding : int { kCacheInt4 = 4, kCacheInt8 = 8, kCacheBF16 = 16, kCacheFP8 = 32 + 8 };

// The keys or the values of a layer: [page, kv_heads, tiles of a page]. A tile has
// its tokens' codes and then, unless it is BF16, their FP16 scales.
struct Cache {
  uint8_t* tiles;
  int coding;
  int rotation;  // the length of the Hadamard transform, or 1
  int row_bytes, tile_bytes;
};

struct AttentionArgs {
  Step step;
  Cache keys, values;
  const float* in;                     // [columns, in_stride]: query | key | gate | value
  bf16* out;                           // [columns, out_stride]
  bf16* queries;                       // [columns, heads, padded_dim]
  float* partial_sums;                 // [columns, heads, splits, padded_dim]
  float2* partial_weights;             // [columns, heads, splits]: top score (base 2), sum of weights
  const float *query_norm, *key_norm;  // [head_dim], or null
  const double* turns;                 // [rotary_pairs], whole turns per position
  const int* axes;                     // [rotary_pairs]
  int heads;                           // 0 when only appending
  int kv_heads, head_dim;
  int padded_dim;  // 64, 128 or 256; the padding is zero
  int rotary_pairs;
  int gated, bidirectional;
  int window;  // a large number for none
  int in_stride, out_stride;
  int splits;
  float query_eps, key_eps;
  float score_scale;  // log2(e) / sqrt(head_dim)
};

// The number of the tile that has a sequence's token, which lies in the given page.
DEVICE size_t cache_tile(const AttentionArgs& args, int page, int kv_head, int index) {
  return (size_t(page) * args.kv_heads + kv_head) * (kPageTokens / kKeyTile) + index % kPageTokens / kKeyTile;
}

// The first and the last key that the token at an index sees.
struct KeyRange {
  int first, last;
};

DEVICE KeyRange visible_keys(const AttentionArgs& args, const Span& span, int index) {
  return {max(index - args.window + 1, 0), args.bidirectional ? min(span.start + span.columns, index + args.window) - 1 : index};
}

// The orthonormal Hadamard transform of each run of n threads' values.
DEVICE float hadamard(float value, int n) {
  __shared__ float exchange[kMaxHeadDim];
  for (int step = 1; step < n; step *= 2) {
    float other;
    if (step < kWarp) {
      other = __shfl_xor_sync(kAllLanes, value, step);
    } else {
      exchange[threadIdx.x] = value;
      __syncthreads();
      other = exchange[threadIdx.x ^ step];
      __syncthreads();
    }
    value = threadIdx.x & step ? other - value : value + other;
  }
  return n > 1 ? value * rsqrtf(n) : value;
}
