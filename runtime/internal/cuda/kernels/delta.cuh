// What the Gated DeltaNet kernels share: the state, and the arithmetic of one
// token. Smaller heads and fewer taps are padded with zeros.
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

struct DeltaArgs {
  Step step;
  const float* in;           // [columns, query | key | value | z | a | b]
  bf16* out;                 // [columns, out_stride]
  DeltaState* states;        // [slot, value_heads]
  const float* convolution;  // [kDeltaTaps, channels]
  const float2* decay;       // [value_heads]: -exp(a_log), dt_bias
  const float* norm;         // [value_dim]
  float* vectors;            // long spans: [columns, queries | keys | values, kDeltaDim]
  float4* gates;             // long spans: [columns, value_heads]: decay, beta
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

DEVICE float4 compute_gates(float2 decay, float a, float b) {
  const float x = a + decay.y;
  return make_float4(expf(decay.x * (x > 20 ? x : log1pf(expf(x)))), sigmoid(b), 0, 0);
}

DEVICE float dot(float4 a, float4 b, float sum) { return fmaf(a.w, b.w, fmaf(a.z, b.z, fmaf(a.y, b.y, fmaf(a.x, b.x, sum)))); }

// A warp's factor that makes a query or key of its l2 length.
DEVICE float l2_factor(const DeltaArgs& args, int role, float lane_squares) {
  return (role == kQuery ? rsqrtf(args.key_dim) : 1.0f) * rsqrtf(lane_sum(lane_squares) + 1e-6f);
}

// A thread's share of S: 16 values of each of two rows, which 8 lanes share.
struct StateRows {
  static constexpr int kLanes = 8, kVectors = kDeltaDim / 4 / kLanes;
  float4 s[2][kVectors];

  static DEVICE int row() { return threadIdx.x / kLanes * 2; }
  static DEVICE int part() { return threadIdx.x % kLanes; }

  DEVICE void load(const float* rows, bool zero) {
#pragma unroll
    for (int i = 0; i < 2 * kVectors; i++) {
      s[i % 2][i / 2] = zero ? float4{} : reinterpret_cast<const float4*>(rows + (row() + i % 2) * kDeltaDim)[i / 2 * kLanes + part()];
    }
  }

  DEVICE void store(float* rows) const {
#pragma unroll
    for (int i = 0; i < 2 * kVectors; i++) reinterpret_cast<float4*>(rows + (row() + i % 2) * kDeltaDim)[i / 2 * kLanes + part()] = s[i % 2][i / 2];
  }

  // Takes in one token. Even lanes get the output of the first row, odd ones of the second.
  DEVICE float advance(const float* query, const float* key, const float* value, float4 gates) {
    const float4* q = reinterpret_cast<const float4*>(query) + part();
    float4 k[kVectors];
    float recalled[2][2] = {}, change[2], out[2][2] = {};
#pragma unroll
    for (int i = 0; i < kVectors; i++) {
      k[i] = reinterpret_cast<const float4*>(key)[i * kLanes + part()];
#pragma unroll
      for (int r = 0; r < 2; r++) recalled[r][i % 2] = dot(s[r][i], k[i], recalled[r][i % 2]);
    }
#pragma unroll
    for (int r = 0; r < 2; r++) change[r] = gates.y * fmaf(-gates.x, lane_sum<kLanes>(recalled[r][0] + recalled[r][1]), value[row() + r]);
#pragma unroll
    for (int i = 0; i < kVectors; i++) {
      const float4 q_i = q[i * kLanes];
#pragma unroll
      for (int r = 0; r < 2; r++) {
        float4& v = s[r][i];
        v.x = fmaf(change[r], k[i].x, gates.x * v.x), v.y = fmaf(change[r], k[i].y, gates.x * v.y);
        v.z = fmaf(change[r], k[i].z, gates.x * v.z), v.w = fmaf(change[r], k[i].w, gates.x * v.w);
        out[r][i % 2] = dot(v, q_i, out[r][i % 2]);
      }
    }
    const float first = out[0][0] + out[0][1], second = out[1][0] + out[1][1];
    float mine = (part() % 2 ? second : first) + __shfl_xor_sync(kAllLanes, part() % 2 ? first : second, 1);
    mine += __shfl_xor_sync(kAllLanes, mine, 2);
    return mine + __shfl_xor_sync(kAllLanes, mine, 4);
  }
};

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
