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

constexpr int kDeltaThreads = kDeltaDim / 2 * StateRows::kLanes;
constexpr int kDeltaBatch = 8;

struct DeltaBatch {
  float qkv[kDeltaBatch][3][kDeltaDim];
  float out[kDeltaBatch][kDeltaDim];
  float4 gates[kDeltaBatch];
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
      batch.gates[t] = compute_gates(args.decay[head], a, b);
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
      const float out = rows.advance(batch.qkv[t][kQuery], batch.qkv[t][kKey], batch.qkv[t][kValue], batch.gates[t]);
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
