// The Gated DeltaNet mixer for long spans, in the chunked form, after delta_net
// has readied their state. Products are TF32; the state and all sums are FP32.
//
// delta_prepare: convolution and l2 norms. A warp for each vector (y) and run of
// kPrepareTokens columns (x). Bound by memory.
// delta_solve: each chunk's DeltaChunk. A warp for each chunk (x) and value head
// (y). Bound by latency.
// delta_scan: the serial pass over the chunks, writing its outputs over the
// values. Rows of S are independent, so a warp takes 16 of them; a block for each
// 64 rows (x) of a value head (y). Bound by the tensor cores' latency.
// delta_finish: the gated output norm, and the convolution's new history. A warp
// for each column (x) and value head (y). Bound by memory.
//
// Along z are the spans.

#include "delta.cuh"

constexpr int kLongWarps = 4;
constexpr int kLongThreads = kLongWarps * kWarp;
constexpr int kPrepareTokens = 8;
constexpr int kScanRows = 16 * kLongWarps;
constexpr int kScanStages = 3;

DEVICE float round_to_tf32(float x) { return __uint_as_float((__float_as_uint(x) + 0x1000) & 0xFFFFE000u); }

// sum[16x8] += a[16x8] * b[8x8]. a is laid out like a sum, so that one product can
// feed the next; b then holds rows 2c and 2c + 1 of column g.
DEVICE void mma_tf32(float (&sum)[4], const float (&a)[4], float2 b) {
  asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
      : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])
      : "r"(__float_as_uint(a[0])), "r"(__float_as_uint(a[2])), "r"(__float_as_uint(a[1])), "r"(__float_as_uint(a[3])),
        "r"(__float_as_uint(b.x)), "r"(__float_as_uint(b.y)));
}

// Spans start at any column, so each is given one chunk to spare.
DEVICE DeltaChunk& chunk_at(const DeltaArgs& args, const Span& span, int chunk, int head) {
  return args.chunks[size_t(span.first_column / kChunkTokens + blockIdx.z + chunk) * args.value_heads + head];
}

DEVICE float* vector_at(const DeltaArgs& args, size_t column, int vector) {
  return args.vectors + (column * (2 * args.key_heads + args.value_heads) + vector) * kDeltaDim;
}

KERNEL __launch_bounds__(kLongThreads) delta_prepare(const __grid_constant__ DeltaArgs args) {
  constexpr int kPerLane = kDeltaDim / kWarp;
  const Span& span = args.step.spans[blockIdx.z];
  const int vector = blockIdx.y * kLongWarps + threadIdx.x / kWarp, first = blockIdx.x * kPrepareTokens, lane = lane_id();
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
      if (t < tokens) out[i * kWarp] = role == kValue ? result[t][i] : round_to_tf32(result[t][i] * factor);
    }
  }
}

// K K^T and Q K^T of a chunk, as sums over its two sets of 8 tokens.
DEVICE void chunk_products(float (&kk)[2][4], float (&qk)[2][4], const DeltaArgs& args, size_t column, int tokens, int key_head) {
  const auto load = [&](int role, int half, int i) {
    const int token = 8 * half + lane_id() / 4;
    const float4* vector = reinterpret_cast<const float4*>(vector_at(args, column + token, role * args.key_heads + key_head));
    return token < tokens ? vector[4 * i + lane_id() % 4] : float4{};
  };
#pragma unroll 4
  for (int i = 0; i < kDeltaDim / 16; i++) {
    const float4 k[2] = {load(kKey, 0, i), load(kKey, 1, i)}, q[2] = {load(kQuery, 0, i), load(kQuery, 1, i)};
#pragma unroll
    for (int set = 0; set < 2; set++) {
      mma_tf32(kk[set], {k[0].x, k[0].y, k[1].x, k[1].y}, {k[set].x, k[set].y});
      mma_tf32(qk[set], {q[0].x, q[0].y, q[1].x, q[1].y}, {k[set].x, k[set].y});
      mma_tf32(kk[set], {k[0].z, k[0].w, k[1].z, k[1].w}, {k[set].z, k[set].w});
      mma_tf32(qk[set], {q[0].z, q[0].w, q[1].z, q[1].w}, {k[set].z, k[set].w});
    }
  }
}

KERNEL __launch_bounds__(kLongThreads) delta_solve(const __grid_constant__ DeltaArgs args) {
  __shared__ float lower[kLongWarps][kChunkTokens][kChunkTokens];
  const Span& span = args.step.spans[blockIdx.z];
  const int warp = warp_id(), lane = lane_id(), head = blockIdx.y * kLongWarps + warp, first = blockIdx.x * kChunkTokens;
  wait_for_previous();
  if (span.columns <= kShortSpan || first >= span.columns || head >= args.value_heads) return;
  const int tokens = min(kChunkTokens, span.columns - first);
  const size_t column = span.first_column + first;
  DeltaChunk& chunk = chunk_at(args, span, blockIdx.x, head);

  // Lane i has token i's gates. A decay below exp(-100) is zero anyway, and left
  // larger it would swamp the later ones in the running sum.
  const float* a = args.in + (column + lane) * args.in_stride + gate_channel(args, head);
  const float beta = lane < tokens ? sigmoid(a[args.value_heads]) : 0;
  float running = lane < tokens ? log_decay(args, head, a[0]) : 0;
  if (running < -100) running = -100;
#pragma unroll
  for (int step = 1; step < kChunkTokens; step *= 2) {
    const float earlier = __shfl_up_sync(kAllLanes, running, step);
    if (lane >= step) running += earlier;
  }
  const float last = __shfl_sync(kAllLanes, running, kChunkTokens - 1);
  if (lane < kChunkTokens) chunk.since_start[lane] = expf(running), chunk.until_end[lane] = expf(last - running);

  float kk[2][4] = {}, qk[2][4] = {};
  chunk_products(kk, qk, args, column, tokens, head / (args.value_heads / args.key_heads));
#pragma unroll
  for (int e = 0; e < 8; e++) {
    const int i = e % 4 / 2 * 8 + lane / 4, j = e / 4 * 8 + lane % 4 * 2 + e % 2;
    const float between = __shfl_sync(kAllLanes, running, i) - __shfl_sync(kAllLanes, running, j);
    const float decay = j <= i ? expf(between) : 0;
    lower[warp][i][j] = __shfl_sync(kAllLanes, beta, i) * decay * kk[e / 4][e % 4];
    chunk.mix[i][j] = round_to_tf32(decay * qk[e / 4][e % 4]);
  }
  __syncwarp();

  // Lane j finds column j by forward substitution.
  float solved[kChunkTokens];
#pragma unroll
  for (int i = 0; i < kChunkTokens; i++) {
    solved[i] = i == lane ? beta : 0;
#pragma unroll
    for (int j = 0; j < i; j++) solved[i] = fmaf(-lower[warp][i][j], solved[j], solved[i]);
    if (lane < kChunkTokens) chunk.solve[i][lane] = round_to_tf32(solved[i]);
  }
}

// Rows are padded against bank conflicts.
struct ScanStage {
  float queries[kChunkTokens][kDeltaDim + 8], keys[kChunkTokens][kDeltaDim + 8], values[kChunkTokens][kScanRows + 4];
  DeltaChunk chunk;
};

// Starts to copy kWidth values of each token; those past the span become zero.
template <int kWidth, int kStride>
DEVICE void fetch_tokens(float (&to)[kChunkTokens][kStride], const float* from, size_t stride, int tokens) {
  constexpr int kVectors = kWidth / 4;
#pragma unroll
  for (int first = 0; first < kChunkTokens; first += kLongThreads / kVectors) {
    const int t = first + threadIdx.x / kVectors, at = threadIdx.x % kVectors * 4;
    copy_async(shared_address(&to[t][at]), from + min(t, tokens - 1) * stride + at, t < tokens);
  }
}

// sum[16 x 16 tokens] += a * b^T, where b's rows are tokens and a covers its values from 8 * step on.
template <int kStride>
DEVICE void multiply_tokens(float (&sum)[2][4], const float (&a)[4], const float (&b)[kChunkTokens][kStride], int step) {
  const float rounded[4] = {round_to_tf32(a[0]), round_to_tf32(a[1]), round_to_tf32(a[2]), round_to_tf32(a[3])};
#pragma unroll
  for (int set = 0; set < 2; set++) {
    mma_tf32(sum[set], rounded, *reinterpret_cast<const float2*>(&b[8 * set + lane_id() / 4][8 * step + lane_id() % 4 * 2]));
  }
}

// The token and the row of the block that element e of a [16 x 16 tokens] sum belongs to.
DEVICE int scan_token(int e) { return e / 4 * 8 + lane_id() % 4 * 2 + e % 2; }
DEVICE int scan_row(int e) { return threadIdx.x / kWarp * 16 + e % 4 / 2 * 8 + lane_id() / 4; }

// With rows of S down and tokens across:
//   U = (V - since_start * S K^T) solve^T,  out = since_start * S Q^T + U mix^T,
//   S = since_start[last] * S + (until_end * U) K
DEVICE void scan_chunk(float (&s)[kDeltaDim / 8][4], float (&out)[2][4], const ScanStage& stage) {
  const DeltaChunk& chunk = stage.chunk;
  float recalled[2][4] = {}, change[2][4] = {};
#pragma unroll
  for (int step = 0; step < kDeltaDim / 8; step++) {
    multiply_tokens(recalled, s[step], stage.keys, step);
    multiply_tokens(out, s[step], stage.queries, step);
  }
#pragma unroll
  for (int e = 0; e < 8; e++) {
    const float since_start = chunk.since_start[scan_token(e)];
    recalled[e / 4][e % 4] = stage.values[scan_token(e)][scan_row(e)] - since_start * recalled[e / 4][e % 4];
    out[e / 4][e % 4] *= since_start;
  }
#pragma unroll
  for (int step = 0; step < 2; step++) multiply_tokens(change, recalled[step], chunk.solve, step);
#pragma unroll
  for (int i = 0; i < kDeltaDim / 2; i++) s[i / 4][i % 4] *= chunk.since_start[kChunkTokens - 1];
#pragma unroll
  for (int step = 0; step < 2; step++) {
    multiply_tokens(out, change[step], chunk.mix, step);
    float lasting[4];
#pragma unroll
    for (int e = 0; e < 4; e++) lasting[e] = round_to_tf32(change[step][e] * chunk.until_end[scan_token(4 * step + e)]);
#pragma unroll
    for (int set = 0; set < kDeltaDim / 8; set++) {
      const int token = scan_token(4 * step), d = 8 * set + lane_id() / 4;
      mma_tf32(s[set], lasting, {stage.keys[token][d], stage.keys[token + 1][d]});
    }
  }
}

KERNEL __launch_bounds__(kLongThreads) delta_scan(const __grid_constant__ DeltaArgs args) {
  ScanStage* stages = reinterpret_cast<ScanStage*>(shared);
  const Span& span = args.step.spans[blockIdx.z];
  const int columns = span.columns, head = blockIdx.y, key_head = head / (args.value_heads / args.key_heads);
  wait_for_previous();
  if (columns <= kShortSpan) return;

  const size_t stride = (2 * args.key_heads + args.value_heads) * kDeltaDim;
  const float* queries = vector_at(args, span.first_column, key_head);
  float* values = vector_at(args, span.first_column, 2 * args.key_heads + head) + blockIdx.x * kScanRows;
  const DeltaChunk* chunks = &chunk_at(args, span, 0, head);
  const auto fetch = [&](int chunk) {
    if (const int first = chunk * kChunkTokens; first < columns) {
      ScanStage& stage = stages[chunk % kScanStages];
      fetch_tokens<kDeltaDim>(stage.queries, queries + first * stride, stride, columns - first);
      fetch_tokens<kDeltaDim>(stage.keys, queries + first * stride + args.key_heads * kDeltaDim, stride, columns - first);
      fetch_tokens<kScanRows>(stage.values, values + first * stride, stride, columns - first);
      for (int i = threadIdx.x; i < sizeof(DeltaChunk) / 16; i += kLongThreads) {
        copy_async(shared_address(&stage.chunk) + 16 * i, reinterpret_cast<const float4*>(chunks + chunk * args.value_heads) + i);
      }
    }
    commit_copies();
  };
  for (int chunk = 0; chunk < kScanStages - 1; chunk++) fetch(chunk);

  auto* state = args.states[span.slot * args.value_heads + head].s + blockIdx.x * kScanRows;
  const auto state_at = [&](int i) -> float& { return state[scan_row(i)][i / 4 * 8 + scan_token(i % 4)]; };
  float s[kDeltaDim / 8][4];
#pragma unroll
  for (int i = 0; i < kDeltaDim / 2; i++) s[i / 4][i % 4] = state_at(i);
  for (int chunk = 0; chunk * kChunkTokens < columns; chunk++) {
    wait_for_copies<kScanStages - 2>();
    __syncthreads();
    fetch(chunk + kScanStages - 1);
    float out[2][4] = {};
    scan_chunk(s, out, stages[chunk % kScanStages]);
#pragma unroll
    for (int e = 0; e < 8; e++) {
      const int token = chunk * kChunkTokens + scan_token(e);
      if (token < columns) values[token * stride + scan_row(e)] = out[e / 4][e % 4];
    }
  }
#pragma unroll
  for (int i = 0; i < kDeltaDim / 2; i++) state_at(i) = s[i / 4][i % 4];
}

KERNEL __launch_bounds__(kLongThreads) delta_finish(const __grid_constant__ DeltaArgs args) {
  const int column = blockIdx.x, head = blockIdx.y * kLongWarps + threadIdx.x / kWarp;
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
