// What the three kernels of attention share. attend_append normalizes, rotates
// and caches; attend scores a share of the keys; attend_merge joins the shares.
//
// Keys are dealt to the splits in tiles, round robin. Which split has a key thus
// depends on neither the sequence's length nor the step's other columns.
#pragma once

#include "device.cuh"
#include "step.cuh"

constexpr int kKeyTile = 32;

struct AttentionArgs {
  Step step;
  const float* in;                     // [columns, query | key | gate | value]
  bf16* out;                           // [columns, out_stride]
  bf16 *keys, *values;                 // [page, kv_heads, kPageTokens, padded_dim]
  bf16* queries;                       // [columns, heads, padded_dim]
  float* partial_sums;                 // [columns, heads, splits, padded_dim]
  float2* partial_weights;             // [columns, heads, splits]: top score (base 2), sum of weights
  const float *query_norm, *key_norm;  // [head_dim], or null
  const double* turns;                 // [rotary_pairs], whole turns per position
  const int* axes;                     // [rotary_pairs]
  int heads, kv_heads, head_dim;
  int padded_dim;  // 64, 128 or 256; the padding is zero
  int rotary_pairs;
  int gated;
  int in_stride, out_stride;
  int splits;
  float query_eps, key_eps;
  float score_scale;  // log2(e) / sqrt(head_dim)
};

// Where a sequence's token lies in the keys or the values.
DEVICE size_t cache_offset(const AttentionArgs& args, const Span& span, int kv_head, int index) {
  const size_t page = args.step.pages[span.first_page + index / kPageTokens];
  return ((page * args.kv_heads + kv_head) * kPageTokens + index % kPageTokens) * args.padded_dim;
}
