// What the Gated DeltaNet kernels share: the state, the gates and the output.
// Smaller heads and fewer taps are padded with zeros.
#pragma once

#include "device.cuh"
#include "step.cuh"

constexpr int kDeltaDim = 128;
constexpr int kDeltaChannels = 3 * kDeltaDim;  // q, k and v of one head
constexpr int kDeltaTaps = 4;

// Spans longer than this go through delta_net_long.cu.
constexpr int kShortSpan = 32;

// Each value head keeps its own copy of what it needs of q and k, so that no two
// blocks write the same memory.
struct DeltaState {
  float s[kDeltaDim][kDeltaDim];
  float history[kDeltaTaps - 1][kDeltaChannels];
  // The inputs of the last tentative span: its channels, then a and b.
  float records[kMaxTentative][kDeltaChannels + 4];
};

constexpr int kChunkTokens = 16;

// What the chunked form needs of some tokens that does not depend on the state.
// G is the running sum of their log decays, and M[i][j] = exp(G[i] - G[j]) for j <= i.
struct DeltaChunk {
  float solve[kChunkTokens][kChunkTokens];  // (I + beta * strictly lower(M * K K^T))^-1 * beta
  float mix[kChunkTokens][kChunkTokens];    // M * Q K^T
  float since_start[kChunkTokens];          // exp(G)
  float until_end[kChunkTokens];            // exp(G[last] - G)
};

struct DeltaArgs {
  Step step;
  const float* in;           // [columns, query | key | value | z | a | b]
  bf16* out;                 // [columns, out_stride]
  DeltaState* states;        // [slot, value_heads]
  const float* convolution;  // [kDeltaTaps, channels]
  const float2* decay;       // [value_heads]: -exp(a_log), dt_bias
  const float* norm;         // [value_dim]
  float* vectors;            // long spans: [columns, queries | keys | values, kDeltaDim]
  DeltaChunk* chunks;        // long spans: [chunks, value_heads]
  int key_heads, key_dim, value_heads, value_dim;
  int in_stride, out_stride;
  float eps;
  int channels;
};

enum Role : int { kQuery, kKey, kValue };

// The input channel of one value of a value head's q, k or v, or -1 for padding.
DEVICE int channel_of(const DeltaArgs& args, int head, int role, int d) {
  const int keys = args.key_heads * args.key_dim;
  if (role < kValue && d < args.key_dim) return role * keys + head / (args.value_heads / args.key_heads) * args.key_dim + d;
  if (role == kValue && d < args.value_dim) return 2 * keys + head * args.value_dim + d;
  return -1;
}

// Where a head's a is in a column of the input; its b is value_heads further on.
DEVICE int gate_channel(const DeltaArgs& args, int head) { return args.channels + args.value_heads * args.value_dim + head; }

DEVICE float log_decay(const DeltaArgs& args, int head, float a) {
  const float x = a + args.decay[head].y;
  return args.decay[head].x * (x > 20 ? x : log1pf(expf(x)));
}

DEVICE float dot(float4 a, float4 b, float sum) { return fmaf(a.w, b.w, fmaf(a.z, b.z, fmaf(a.y, b.y, fmaf(a.x, b.x, sum)))); }

// A warp's factor that makes a query or key of its l2 length.
DEVICE float l2_factor(const DeltaArgs& args, int role, float lane_squares) {
  return (role == kQuery ? rsqrtf(args.key_dim) : 1.0f) * rsqrtf(lane_sum(lane_squares) + 1e-6f);
}

// One warp writes norm(o) * silu(z) for a token's head.
DEVICE void write_output(const float* o, const DeltaArgs& args, size_t column, int head) {
  const float* z = args.in + column * args.in_stride + args.channels + head * args.value_dim;
  float result[kDeltaDim / kWarp], squares = 0;
#pragma unroll
  for (int i = 0; i < kDeltaDim / kWarp; i++) {
    const int d = i * kWarp + lane_id(), safe = min(d, args.value_dim - 1);
    squares = fmaf(o[d], o[d], squares);
    result[i] = o[d] * args.norm[safe] * silu(z[safe]);
  }
  const float scale = rsqrtf(lane_sum(squares) / args.value_dim + args.eps);
  bf16* out = args.out + column * args.out_stride + head * args.value_dim;
#pragma unroll
  for (int i = 0; i < kDeltaDim / kWarp; i++) {
    if (i * kWarp + lane_id() < args.value_dim) out[i * kWarp + lane_id()] = result[i] * scale;
  }
}
