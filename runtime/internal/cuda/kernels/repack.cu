// repack: moves rows from the file's planes into the tiles of tiles.cuh, losing
// nothing (but FP32 weights, which are rounded to BF16).
//
// Launch: one thread for each row, chunk and quarter of a row. It runs at load.

#include "tiles.cuh"

struct RepackArgs {
  const uint8_t *base, *high;
  const uint8_t* scales;  // NVFP4's in rows, [rows, columns / 16]
  uint8_t* tiles;
  int format;
  int fp32;  // the source of a BF16 segment has 4-byte values
  int rows, columns;
  int width;      // columns, padded to 128
  int first_row;  // in the segment
  int half;       // for a gated matrix 0 (gate) or 1 (up); otherwise -1
  float factor;   // of NVFP4: one over its divisor
};

// The bits that the device layout keeps for one weight.
template <int kFormat>
DEVICE uint32_t stored_bits(const RepackArgs& args, size_t row, int k) {
  if constexpr (kFormat == kBF16 || Layout<kFormat>::kRowFactor) {
    if (k >= args.columns) return 0;
    const size_t i = row * args.columns + k;
    if (kFormat == kFP8) return args.base[i];
    if (kFormat == kNVFP4) return args.base[i / 2] >> (i % 2 * 4) & 15;
    if (args.fp32) return make_pair(reinterpret_cast<const float*>(args.base)[i], 0.0f);
    return reinterpret_cast<const uint16_t*>(args.base)[i];
  } else {
    const size_t i = row * args.width + k;
    if (kFormat == kQ8) return args.base[i];
    uint32_t code = args.base[i / 2] >> (i % 2 * 4) & 15;
    if (kFormat == kQ5) code |= (args.high[i / 8] >> (i % 8) & 1) << 4;
    if (kFormat == kQ6) code |= (args.high[i / 4] >> (i % 4 * 2) & 3) << 4;
    return code ^ 1 << (kFormat - 1);
  }
}

template <int kFormat>
DEVICE void repack_quarter(const RepackArgs& args) {
  using L = Layout<kFormat>;
  const int tile_chunks = args.width / L::kColumns;
  const int thread = blockIdx.x * blockDim.x + threadIdx.x;
  const int quarter = thread % 4, k = thread / 4 % tile_chunks, row = thread / 4 / tile_chunks;
  if (row >= args.rows) return;

  uint32_t words[L::kWords] = {};
#pragma unroll
  for (int pair = 0; pair < L::kPairs; pair++) {
    const int column = k * L::kColumns + pair / 4 * kRunColumns + 8 * quarter + pair % 4 * 2;
    const uint32_t bits = stored_bits<kFormat>(args, row, column) | stored_bits<kFormat>(args, row, column + 1) << 16;
#pragma unroll
    for (int i = 0; i < Fields<kFormat>::count(pair); i++) {
      const Field f = Fields<kFormat>::get(pair, i);
      words[f.word] |= (bits >> f.place & ((1u << f.bits) - 1) * kBothHalves) << f.shift;
    }
  }

  const int place = args.first_row + row;
  const size_t tile = args.half < 0 ? place / kTileRows : place / 8;
  const int half = args.half < 0 ? place / 8 % 2 : args.half, lane = place % 8 * 4 + quarter;
  uint8_t* chunk = args.tiles + (tile * tile_chunks + k) * L::kBytes;
#pragma unroll
  for (int i = 0; i < L::kWords; i++) *reinterpret_cast<uint32_t*>(chunk + L::word_offset(lane, half, i)) = words[i];
  const uint16_t* scales = reinterpret_cast<const uint16_t*>(args.scales);
  if (L::kRowFactor && quarter == 0) {
    *reinterpret_cast<float*>(chunk + L::scale_offset(lane, 0, half)) = kFormat == kFP8 ? pair_first(scales[row]) : args.factor;
  } else if (!L::kRowFactor && quarter < L::kScales) {
    *reinterpret_cast<uint16_t*>(chunk + L::scale_offset(lane, half, quarter)) =
        scales[(size_t(row) * tile_chunks + k) * L::kScales + quarter];
  }
  for (int run = 0; kFormat == kNVFP4 && quarter % 2 == 0 && run < L::kRuns; run++) {
    const int blocks = args.columns / 16, block = (k * L::kRuns + run) * 2 + quarter / 2;
    chunk[L::block_scales_offset(lane, half) + run] = block < blocks ? args.scales[size_t(row) * blocks + block] : 0;
  }
}

KERNEL repack(const __grid_constant__ RepackArgs args) {
  follow_previous();
  with_format(args.format, [&](auto format) { repack_quarter<decltype(format)::value>(args); });
}
