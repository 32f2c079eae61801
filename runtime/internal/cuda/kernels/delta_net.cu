// delta_net: the whole Gated DeltaNet mixer between its two projections:
// convolution, l2 norms, gates, the recurrence, and the gated output norm.
//
// A head's state stays in registers for all of a span's tokens, which go through
// shared memory in batches. Smaller heads and fewer taps are padded with zeros.
// Each value head keeps its own copy of the convolution's history of q and k, so
// that no two blocks write the same memory.
//
// Launch: one block per value head (x) and span (y). Bound by latency when
// decoding, so the state is fetched before the previous kernel ends, and by the
// serial recurrence in prefill.

#include "device.cuh"
#include "step.cuh"

constexpr int kDeltaThreads = 512;
constexpr int kDeltaDim = 128;
constexpr int kDeltaChannels = 3 * kDeltaDim;  // q, k and v of one head
constexpr int kDeltaTaps = 4;
constexpr int kDeltaBatch = 8;

// A thread holds 16 values of each of two rows of S; 8 lanes share the rows.
constexpr int kRowLanes = 8;
constexpr int kRowVectors = kDeltaDim / 4 / kRowLanes;

struct DeltaState {
  float4 s[2][kRowVectors][kDeltaThreads];
  float history[kDeltaTaps - 1][kDeltaChannels];
};

struct DeltaArgs {
  const Span* spans;
  const float* in;           // [columns, query | key | value | z | a | b]
  bf16* out;                 // [columns, out_stride]
  DeltaState* states;        // [slot, value_heads]
  const float* convolution;  // [kDeltaTaps, channels]
  const float2* decay;       // [value_heads]: -exp(a_log), dt_bias
  const float* norm;         // [value_dim]
  int key_heads, key_dim, value_heads, value_dim;
  int in_stride, out_stride;
  float eps;
  int channels;
};

struct DeltaBatch {
  float qkv[kDeltaBatch][3][kDeltaDim];
  float out[kDeltaBatch][kDeltaDim];
  float decay[kDeltaBatch], beta[kDeltaBatch];
  float taps[kDeltaTaps][kDeltaChannels];
  float history[kDeltaTaps - 1][kDeltaChannels];
};

// The input channel that this thread convolves, or -1.
DEVICE int channel_of(const DeltaArgs& args) {
  const int role = threadIdx.x / kDeltaDim, d = threadIdx.x % kDeltaDim, keys = args.key_heads * args.key_dim;
  if (role < 2 && d < args.key_dim) return role * keys + blockIdx.x / (args.value_heads / args.key_heads) * args.key_dim + d;
  if (role == 2 && d < args.value_dim) return 2 * keys + blockIdx.x * args.value_dim + d;
  return -1;
}

DEVICE void convolve(DeltaBatch& batch, const float* in, int in_stride, int channel, int tokens) {
  const int c = threadIdx.x;
  float window[kDeltaTaps - 1 + kDeltaBatch];
#pragma unroll
  for (int t = 0; t < kDeltaBatch; t++) window[kDeltaTaps - 1 + t] = t < tokens && channel >= 0 ? in[t * in_stride + channel] : 0;
#pragma unroll
  for (int j = 0; j < kDeltaTaps - 1; j++) window[j] = batch.history[j][c];
#pragma unroll
  for (int t = 0; t < kDeltaBatch; t++) {
    if (t >= tokens) break;
    float sum = 0;
#pragma unroll
    for (int j = 0; j < kDeltaTaps; j++) sum = fmaf(batch.taps[j][c], window[t + j], sum);
    batch.qkv[t][c / kDeltaDim][c % kDeltaDim] = silu(sum);
    if (t + 1 < tokens) continue;
#pragma unroll
    for (int j = 0; j < kDeltaTaps - 1; j++) batch.history[j][c] = window[t + 1 + j];
  }
}

DEVICE void compute_gates(DeltaBatch& batch, const DeltaArgs& args, const float* in, int t) {
  const float* a = in + t * args.in_stride + args.channels + args.value_heads * args.value_dim + blockIdx.x;
  const float2 decay = args.decay[blockIdx.x];
  const float x = a[0] + decay.y;
  batch.decay[t] = expf(decay.x * (x > 20 ? x : log1pf(expf(x))));
  batch.beta[t] = sigmoid(a[args.value_heads]);
}

DEVICE float dot(float4 a, float4 b, float sum) { return fmaf(a.w, b.w, fmaf(a.z, b.z, fmaf(a.y, b.y, fmaf(a.x, b.x, sum)))); }

// One warp scales a vector to the given length.
DEVICE void normalize(float* vector, float length) {
  float4& v = reinterpret_cast<float4*>(vector)[lane_id()];
  const float scale = length * rsqrtf(lane_sum(dot(v, v, 0)) + 1e-6f);
  v = make_float4(v.x * scale, v.y * scale, v.z * scale, v.w * scale);
}

DEVICE void advance(float4 (&s)[2][kRowVectors], DeltaBatch& batch, int t) {
  const int row = threadIdx.x / kRowLanes * 2, part = threadIdx.x % kRowLanes;
  const float4* q = reinterpret_cast<const float4*>(batch.qkv[t][0]) + part;
  const float4* k = reinterpret_cast<const float4*>(batch.qkv[t][1]) + part;
  const float decay = batch.decay[t];
  float recalled[2] = {}, change[2], out[2] = {};
#pragma unroll
  for (int i = 0; i < kRowVectors; i++) {
#pragma unroll
    for (int r = 0; r < 2; r++) recalled[r] = dot(s[r][i], k[i * kRowLanes], recalled[r]);
  }
#pragma unroll
  for (int r = 0; r < 2; r++) change[r] = batch.beta[t] * (batch.qkv[t][2][row + r] - decay * lane_sum<kRowLanes>(recalled[r]));
#pragma unroll
  for (int i = 0; i < kRowVectors; i++) {
    const float4 key = k[i * kRowLanes], query = q[i * kRowLanes];
#pragma unroll
    for (int r = 0; r < 2; r++) {
      float4& v = s[r][i];
      v.x = fmaf(change[r], key.x, decay * v.x), v.y = fmaf(change[r], key.y, decay * v.y);
      v.z = fmaf(change[r], key.z, decay * v.z), v.w = fmaf(change[r], key.w, decay * v.w);
      out[r] = dot(v, query, out[r]);
    }
  }
#pragma unroll
  for (int r = 0; r < 2; r++) out[r] = lane_sum<kRowLanes>(out[r]);
  if (part == 0) batch.out[t][row] = out[0], batch.out[t][row + 1] = out[1];
}

// One warp writes norm(o) * silu(z) for a token.
DEVICE void write_output(const float* o, const DeltaArgs& args, size_t column) {
  const float4 mine = reinterpret_cast<const float4*>(o)[lane_id()];
  const float scale = rsqrtf(lane_sum(dot(mine, mine, 0)) / args.value_dim + args.eps);
  const float* z = args.in + column * args.in_stride + args.channels + blockIdx.x * args.value_dim;
  bf16* out = args.out + column * args.out_stride + blockIdx.x * args.value_dim;
  float gate[kDeltaDim / kWarp];
#pragma unroll
  for (int i = 0; i < kDeltaDim / kWarp; i++) {
    const int d = min(i * kWarp + lane_id(), args.value_dim - 1);
    gate[i] = args.norm[d] * silu(z[d]);
  }
#pragma unroll
  for (int i = 0; i < kDeltaDim / kWarp; i++) {
    const int d = i * kWarp + lane_id();
    if (d < args.value_dim) out[d] = o[d] * scale * gate[i];
  }
}

KERNEL __launch_bounds__(kDeltaThreads, 2) delta_net(const __grid_constant__ DeltaArgs args) {
  __shared__ __align__(16) DeltaBatch batch;
  let_next_start();
  const Span span = args.spans[blockIdx.y];
  DeltaState& state = args.states[span.slot * args.value_heads + blockIdx.x];
  const int thread = threadIdx.x, warp = warp_id(), channel = channel_of(args);
  const bool fresh = span.start == 0, convolves = thread < kDeltaChannels;

  // Only an earlier step wrote the state, so it need not wait.
  float4 s[2][kRowVectors];
#pragma unroll
  for (int i = 0; i < 2 * kRowVectors; i++) s[i % 2][i / 2] = fresh ? float4{} : state.s[i % 2][i / 2][thread];
  if (convolves) {
#pragma unroll
    for (int j = 0; j < kDeltaTaps; j++) batch.taps[j][thread] = channel < 0 ? 0 : args.convolution[j * args.channels + channel];
#pragma unroll
    for (int j = 0; j < kDeltaTaps - 1; j++) batch.history[j][thread] = fresh ? 0 : state.history[j][thread];
  }
  wait_for_previous();

  for (int done = 0; done < span.columns; done += kDeltaBatch) {
    const int tokens = min(kDeltaBatch, span.columns - done);
    const size_t column = span.first_column + done;
    const float* in = args.in + column * args.in_stride;
    if (convolves) convolve(batch, in, args.in_stride, channel, tokens);
    else if (thread - kDeltaChannels < tokens) compute_gates(batch, args, in, thread - kDeltaChannels);
    __syncthreads();
    if (warp / 2 < tokens) normalize(batch.qkv[warp / 2][warp % 2], warp % 2 == 0 ? rsqrtf(args.key_dim) : 1.0f);
    __syncthreads();
#pragma unroll 1
    for (int t = 0; t < tokens; t++) advance(s, batch, t);
    __syncthreads();
    // The last warps have no channels, so this overlaps the next convolution.
    const int t = kDeltaThreads / kWarp - 1 - warp;
    if (t < tokens) write_output(batch.out[t], args, column + t);
  }

#pragma unroll
  for (int i = 0; i < 2 * kRowVectors; i++) state.s[i % 2][i / 2][thread] = s[i % 2][i / 2];
  if (convolves) {
#pragma unroll
    for (int j = 0; j < kDeltaTaps - 1; j++) state.history[j][thread] = batch.history[j][thread];
  }
}
