// delta_net: the whole Gated DeltaNet mixer between its two projections, for
// short spans: convolution, l2 norms, gates, the recurrence, and the gated output
// norm. For every span it first replays the recorded columns that stand.
//
// A head's state stays in registers while tokens go through shared memory in
// batches. Replayed and new tokens take the same instructions, and so give the
// same bits.
//
// Launch: one block per value head (x) and span (y). Bound by latency, so the
// state is fetched, and the replay done, before the previous kernel ends.

#include "delta.cuh"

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
  DEVICE float advance(const float* query, const float* key, const float* value, float decay, float beta) {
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
    for (int r = 0; r < 2; r++) change[r] = beta * fmaf(-decay, lane_sum<kLanes>(recalled[r][0] + recalled[r][1]), value[row() + r]);
#pragma unroll
    for (int i = 0; i < kVectors; i++) {
      const float4 q_i = q[i * kLanes];
#pragma unroll
      for (int r = 0; r < 2; r++) {
        float4& v = s[r][i];
        v.x = fmaf(change[r], k[i].x, decay * v.x), v.y = fmaf(change[r], k[i].y, decay * v.y);
        v.z = fmaf(change[r], k[i].z, decay * v.z), v.w = fmaf(change[r], k[i].w, decay * v.w);
        out[r][i % 2] = dot(v, q_i, out[r][i % 2]);
      }
    }
    const float first = out[0][0] + out[0][1], second = out[1][0] + out[1][1];
    float mine = (part() % 2 ? second : first) + __shfl_xor_sync(kAllLanes, part() % 2 ? first : second, 1);
    mine += __shfl_xor_sync(kAllLanes, mine, 2);
    return mine + __shfl_xor_sync(kAllLanes, mine, 4);
  }
};

constexpr int kDeltaThreads = kDeltaDim / 2 * StateRows::kLanes;
constexpr int kDeltaBatch = 8;

struct DeltaBatch {
  float qkv[kDeltaBatch][3][kDeltaDim];
  float out[kDeltaBatch][kDeltaDim];
  float decay[kDeltaBatch], beta[kDeltaBatch];
  float taps[kDeltaTaps][kDeltaChannels];
  float history[kDeltaTaps - 1][kDeltaChannels];
};

// A thread's channel for a batch of tokens, which lie stride apart; in is null for padding.
DEVICE void convolve(DeltaBatch& batch, const float* in, int stride, int tokens, float* record) {
  const int c = threadIdx.x;
  float window[kDeltaTaps - 1 + kDeltaBatch];
#pragma unroll
  for (int t = 0; t < kDeltaBatch; t++) window[kDeltaTaps - 1 + t] = t < tokens && in ? in[t * stride] : 0;
#pragma unroll
  for (int j = 0; j < kDeltaTaps - 1; j++) window[j] = batch.history[j][c];
#pragma unroll
  for (int t = 0; t < kDeltaBatch; t++) {
    if (t >= tokens) break;
    float sum = 0;
#pragma unroll
    for (int j = 0; j < kDeltaTaps; j++) sum = fmaf(batch.taps[j][c], window[t + j], sum);
    batch.qkv[t][c / kDeltaDim][c % kDeltaDim] = silu(sum);
    if (record) record[t * (kDeltaChannels + 4) + c] = window[kDeltaTaps - 1 + t];
    if (t + 1 < tokens) continue;
#pragma unroll
    for (int j = 0; j < kDeltaTaps - 1; j++) batch.history[j][c] = window[t + 1 + j];
  }
}

// Takes count tokens into the state, from the records or from the step's columns.
DEVICE void take_tokens(StateRows& rows, DeltaBatch& batch, DeltaState& state, const DeltaArgs& args, const Span& span,
                        int count, bool replaying) {
  const int thread = threadIdx.x, warp = warp_id(), head = blockIdx.x;
  const int stride = replaying ? kDeltaChannels + 4 : args.in_stride;
  for (int done = 0; done < count; done += kDeltaBatch) {
    const int tokens = min(kDeltaBatch, count - done);
    const size_t column = span.first_column + done;
    const float* in = replaying ? state.records[done] : args.in + column * stride;
    float* record = span.tentative && !replaying ? state.records[done] : nullptr;
    if (thread < kDeltaChannels) {
      const int channel = replaying ? thread : channel_of(args, head, thread / kDeltaDim, thread % kDeltaDim);
      convolve(batch, channel < 0 ? nullptr : in + channel, stride, tokens, record);
    } else if (const int t = thread - kDeltaChannels; t < tokens) {
      const float* from = in + t * stride + (replaying ? kDeltaChannels : gate_channel(args, head));
      const float a = from[0], b = from[replaying ? 1 : args.value_heads];
      batch.decay[t] = expf(log_decay(args, head, a)), batch.beta[t] = sigmoid(b);
      if (record) *reinterpret_cast<float2*>(record + t * (kDeltaChannels + 4) + kDeltaChannels) = make_float2(a, b);
    }
    __syncthreads();
    if (warp / 2 < tokens) {
      float4& v = reinterpret_cast<float4*>(batch.qkv[warp / 2][warp % 2])[lane_id()];
      const float factor = l2_factor(args, warp % 2, dot(v, v, 0));
      v = make_float4(v.x * factor, v.y * factor, v.z * factor, v.w * factor);
    }
    __syncthreads();
#pragma unroll 1
    for (int t = 0; t < tokens; t++) {
      const float out = rows.advance(batch.qkv[t][kQuery], batch.qkv[t][kKey], batch.qkv[t][kValue], batch.decay[t], batch.beta[t]);
      if (rows.part() < 2) batch.out[t][rows.row() + rows.part()] = out;
    }
    __syncthreads();
    if (!replaying && warp < tokens) write_output(batch.out[warp], args, column + warp, head);
  }
}

KERNEL __launch_bounds__(kDeltaThreads, 2) delta_net(const __grid_constant__ DeltaArgs args) {
  __shared__ __align__(16) DeltaBatch batch;
  let_next_start();
  const Span& span = args.step.spans[blockIdx.y];
  DeltaState& state = args.states[span.slot * args.value_heads + blockIdx.x];
  const int thread = threadIdx.x;
  const bool fresh = span.start == 0, convolves = thread < kDeltaChannels;

  // Only an earlier step wrote the state, so it need not wait.
  StateRows rows;
  rows.load(state.s[0], fresh);
  if (convolves) {
    const int channel = channel_of(args, blockIdx.x, thread / kDeltaDim, thread % kDeltaDim);
#pragma unroll
    for (int j = 0; j < kDeltaTaps; j++) batch.taps[j][thread] = channel < 0 ? 0 : args.convolution[j * args.channels + channel];
#pragma unroll
    for (int j = 0; j < kDeltaTaps - 1; j++) batch.history[j][thread] = fresh ? 0 : state.history[j][thread];
  }

  // The state is stored after the last columns that are final.
  const bool stores_after_replay = span.tentative || span.columns > kShortSpan;
#pragma unroll 1
  for (int pass = 0; pass < 2; pass++) {
    const bool replaying = pass == 0;
    if (!replaying) wait_for_previous();
    const int count = replaying ? (fresh ? 0 : span.replay) : span.columns > kShortSpan ? 0 : span.columns;
    take_tokens(rows, batch, state, args, span, count, replaying);
    if (replaying != stores_after_replay) continue;
    rows.store(state.s[0]);
    for (int j = 0; convolves && j < kDeltaTaps - 1; j++) state.history[j][thread] = batch.history[j][thread];
  }
}
