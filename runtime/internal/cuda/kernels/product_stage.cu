// stage_bf16, stage_a8: lay an operand out as the prefill products want it in
// shared memory, so that a stage is one contiguous copy.
//
// stage_bf16 writes [stage][column][64 values]. Inside a run of 32 the pairs are
// transposed 4 by 4, into the order in which tiles.cuh has the weights, and the
// 16-byte vectors are swizzled by the column. With picks it gathers the columns.
//
// stage_a8 writes [stage][column block]{codes [128][64], scales [128]}, with each
// lane's 8 codes of both runs side by side.
//
// Launch: a thread for each run (bf16) or stage (a8) of a column; blocks take 32
// columns (x) by 8 of those (y). Bound by memory.

#include "wide.cuh"

struct StageArgs {
  const bf16* in;  // [columns, width]
  uint8_t* out;
  const int* picks;  // or null
  int width;
  int columns;
  int out_stride;  // the columns that a stage has room for
  int picks_per_input;
  int inputs;  // the columns of in; padding among the picks may name any
};

DEVICE int staged_column() { return blockIdx.x * 32 + threadIdx.x / 8; }
DEVICE int staged_part() { return blockIdx.y * 8 + threadIdx.x % 8; }

KERNEL __launch_bounds__(256) stage_bf16(const __grid_constant__ StageArgs args) {
  const int column = staged_column(), run = staged_part();
  wait_for_previous();
  if (column >= args.columns || run * kRunColumns >= args.width) return;
  const size_t source = args.picks ? min(args.picks[column] / args.picks_per_input, args.inputs - 1) : column;
  const uint4* from = reinterpret_cast<const uint4*>(args.in + source * args.width) + 4 * run;
  const uint4 a = from[0], b = from[1], c = from[2], d = from[3];
  uint4* to = reinterpret_cast<uint4*>(args.out) + (size_t(run / 2) * args.out_stride + column) * 8;
  const int first = run % 2 * 4 ^ column % 8;
  to[first] = {a.x, b.x, c.x, d.x};
  to[first ^ 1] = {a.y, b.y, c.y, d.y};
  to[first ^ 2] = {a.z, b.z, c.z, d.z};
  to[first ^ 3] = {a.w, b.w, c.w, d.w};
}

KERNEL __launch_bounds__(256) stage_a8(const __grid_constant__ StageArgs args) {
  const int column = staged_column(), stage = staged_part();
  wait_for_previous();
  if (column >= args.columns || stage * kStageValues >= args.width) return;
  const uint4* from = reinterpret_cast<const uint4*>(args.in + size_t(column) * args.width) + 8 * stage;
  uint4 values[8];
  float largest = 0, poison = 0;  // NaN if any value is not finite, which the maximum would hide
#pragma unroll
  for (int i = 0; i < 8; i++) {
    values[i] = from[i];
    const uint32_t pairs[4] = {values[i].x, values[i].y, values[i].z, values[i].w};
#pragma unroll
    for (uint32_t pair : pairs) {
      largest = fmaxf(largest, fmaxf(fabsf(pair_first(pair)), fabsf(pair_second(pair))));
      poison = fmaf(pair_first(pair), 0.0f, fmaf(pair_second(pair), 0.0f, poison));
    }
  }
  const float factor = largest > 0 ? 127 / largest : 0;
  const auto code = [&](float x) { return uint32_t(__float2int_rn(x * factor)) & 0xFF; };
  const auto codes = [&](uint32_t a, uint32_t b) {
    return code(pair_first(a)) | code(pair_second(a)) << 8 | code(pair_first(b)) << 16 | code(pair_second(b)) << 24;
  };
  const int place = column % kWideColumns;
  uint8_t* block = args.out + (size_t(stage) * args.out_stride + column - place) * kA8ColumnBytes;
#pragma unroll
  for (int c = 0; c < 4; c++) {
    const uint4 first = values[c], second = values[4 + c];
    reinterpret_cast<uint4*>(block)[4 * place + c] = {codes(first.x, first.y), codes(first.z, first.w),
                                                      codes(second.x, second.y), codes(second.z, second.w)};
  }
  reinterpret_cast<float*>(block + kWideColumns * kStageValues)[place] = largest / 127 + poison;
}
