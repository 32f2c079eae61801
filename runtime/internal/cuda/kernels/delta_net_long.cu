// The Gated DeltaNet mixer for long spans, after delta_net has readied their state.
// Only the recurrence is serial, and its rows are independent, so it is spread
// over four times as many blocks as there are heads.
//
// delta_prepare: convolution, l2 norms and gates. A warp for each vector (y) and
// run of kPrepareTokens columns (x). Bound by memory.
// delta_scan: the recurrence, writing its outputs over the values. A block for
// each 32 rows (x) of a value head (y) and span (z). Bound by FP32 arithmetic.
// delta_finish: the gated output norm, and the convolution's new history. A warp
// for each column (x) and value head (y). Bound by memory.

#include "delta.cuh"

constexpr int kLongThreads = 4 * kWarp;
constexpr int kPrepareTokens = 8;
constexpr int kScanRows = kLongThreads / StateRows::kLanes * 2;
constexpr int kScanBatch = 16;

DEVICE float* vector_at(const DeltaArgs& args, size_t column, int vector) {
  return args.vectors + (column * (2 * args.key_heads + args.value_heads) + vector) * kDeltaDim;
}

KERNEL __launch_bounds__(kLongThreads) delta_prepare(const __grid_constant__ DeltaArgs args) {
  constexpr int kPerLane = kDeltaDim / kWarp;
  const Span& span = args.step.spans[blockIdx.z];
  const int vector = blockIdx.y * 4 + threadIdx.x / kWarp, first = blockIdx.x * kPrepareTokens, lane = lane_id();
  wait_for_previous();
  if (span.columns <= kShortSpan || first >= span.columns || vector >= 2 * args.key_heads + args.value_heads) return;
  const int role = min(vector / args.key_heads, int(kValue)), place = vector - role * args.key_heads;
  const int head = role == kValue ? place : place * (args.value_heads / args.key_heads);
  const DeltaState& state = args.states[span.slot * args.value_heads + head];
  const float* in = args.in + size_t(span.first_column) * args.in_stride;
  const int tokens = min(kPrepareTokens, span.columns - first);

  float result[kPrepareTokens][kPerLane];
#pragma unroll
  for (int i = 0; i < kPerLane; i++) {
    const int d = i * kWarp + lane, channel = channel_of(args, head, role, d);
    float window[kDeltaTaps - 1 + kPrepareTokens], taps[kDeltaTaps];
#pragma unroll
    for (int j = 0; j < kDeltaTaps - 1 + kPrepareTokens; j++) {
      const int t = min(first + j - (kDeltaTaps - 1), span.columns - 1);
      window[j] = *(t < 0 ? &state.history[j % (kDeltaTaps - 1)][role * kDeltaDim + d] : in + size_t(t) * args.in_stride + max(channel, 0));
    }
#pragma unroll
    for (int j = 0; j < kDeltaTaps; j++) taps[j] = args.convolution[j * args.channels + max(channel, 0)];
#pragma unroll
    for (int t = 0; t < kPrepareTokens; t++) {
      float sum = 0;
#pragma unroll
      for (int j = 0; j < kDeltaTaps; j++) sum = fmaf(taps[j], window[t + j], sum);
      result[t][i] = channel < 0 ? 0 : silu(sum);
    }
  }
#pragma unroll
  for (int t = 0; t < kPrepareTokens; t++) {
    const float4 v = make_float4(result[t][0], result[t][1], result[t][2], result[t][3]);
    const float factor = role == kValue ? 1 : l2_factor(args, role, dot(v, v, 0));
    float* out = vector_at(args, span.first_column + first + t, vector) + lane;
#pragma unroll
    for (int i = 0; i < kPerLane; i++) {
      if (t < tokens) out[i * kWarp] = result[t][i] * factor;
    }
  }
  if (role != kValue || lane >= tokens) return;
  const float* a = in + size_t(first + lane) * args.in_stride + gate_channel(args, head);
  args.gates[size_t(span.first_column + first + lane) * args.value_heads + head] = compute_gates(args.decay[head], a[0], a[args.value_heads]);
}

struct ScanToken {
  float query[kDeltaDim], key[kDeltaDim], value[kScanRows];
  float4 gates;
};

KERNEL __launch_bounds__(kLongThreads) delta_scan(const __grid_constant__ DeltaArgs args) {
  __shared__ __align__(16) ScanToken batches[2][kScanBatch];
  const Span& span = args.step.spans[blockIdx.z];
  const int columns = span.columns, first_column = span.first_column;
  const int head = blockIdx.y, key_head = head / (args.value_heads / args.key_heads), first_row = blockIdx.x * kScanRows;
  wait_for_previous();
  if (columns <= kShortSpan) return;

  // Each of the first threads copies the same 16 bytes of every token.
  const int piece = threadIdx.x, column_floats = (2 * args.key_heads + args.value_heads) * kDeltaDim;
  float* values = vector_at(args, first_column, 2 * args.key_heads + head) + first_row;
  const float* source = piece < 2 * kWarp ? vector_at(args, first_column, piece / kWarp * args.key_heads + key_head) + piece % kWarp * 4
                                          : values + (piece - 2 * kWarp) * 4;
  size_t stride = column_floats;
  constexpr int kPieces = sizeof(ScanToken) / 16;
  if (piece == kPieces - 1) source = &args.gates[size_t(first_column) * args.value_heads + head].x, stride = 4 * args.value_heads;
  const auto fetch = [&](int first, int stage) {
#pragma unroll
    for (int t = 0; t < kScanBatch; t++) {
      if (piece < kPieces && first + t < columns) copy_async(shared_address(&batches[stage][t]) + 16 * piece, source + (first + t) * stride);
    }
    commit_copies();
  };

  float* state = args.states[span.slot * args.value_heads + head].s[first_row];
  StateRows rows;
  rows.load(state, false);
  fetch(0, 0);
  float* out = values + rows.row() + rows.part();
  for (int done = 0, stage = 0; done < columns; done += kScanBatch, stage ^= 1) {
    wait_for_copies<0>();
    __syncthreads();
    fetch(done + kScanBatch, stage ^ 1);
    const int tokens = min(kScanBatch, columns - done);
#pragma unroll 4
    for (int t = 0; t < tokens; t++, out += column_floats) {
      const ScanToken& token = batches[stage][t];
      const float result = rows.advance(token.query, token.key, token.value, token.gates);
      if (rows.part() < 2) *out = result;
    }
  }
  rows.store(state);
}

KERNEL __launch_bounds__(kLongThreads) delta_finish(const __grid_constant__ DeltaArgs args) {
  const int column = blockIdx.x, head = blockIdx.y * 4 + threadIdx.x / kWarp;
  const Span& span = args.step.spans[args.step.columns[column].span];
  wait_for_previous();
  if (span.columns <= kShortSpan || head >= args.value_heads) return;
  write_output(vector_at(args, column, 2 * args.key_heads + head), args, column, head);

  const int j = column - (span.first_column + span.columns - (kDeltaTaps - 1));
  for (int c = lane_id(); j >= 0 && c < kDeltaChannels; c += kWarp) {
    const int channel = channel_of(args, head, c / kDeltaDim, c % kDeltaDim);
    args.states[span.slot * args.value_heads + head].history[j][c] = channel < 0 ? 0 : args.in[size_t(column) * args.in_stride + channel];
  }
}
