// The device layout of a matrix, which repack.cu makes and the products read.
//
// A tile is 16 rows. It is stored as chunks of 128 columns (64 for BF16), each a
// contiguous run of bytes holding codes, then scales, which in the grouped
// formats take exactly their size in the file. Tiles follow one another, so a warp streams one range.
//
// Lane 4g + c owns rows g and g + 8 ("halves" 0 and 1). Of each run of 32 columns
// it owns 8c..8c+7, as four pairs. The order of columns inside an MMA is free, so
// these pairs are its A operand as they are, and one 16-byte load of activations
// is the matching B operand of two MMAs.
#pragma once

#include "device.cuh"

// A format's low five bits are the bits of its codes.
enum Format : int { kQ4 = 4, kQ5 = 5, kQ6 = 6, kQ8 = 8, kBF16 = 16, kNVFP4 = 32 + 4, kFP8 = 32 + 8 };

constexpr int kTileRows = 16;
constexpr int kRunColumns = 32;

template <int kFormat>
struct Layout {
  static constexpr int kBits = kFormat % 32;
  // FP8 and NVFP4 repeat their row's FP32 factor in each chunk, where the others
  // have two FP16 scales. NVFP4 has its E4M3 block scales after that.
  static constexpr bool kRowFactor = kFormat > 32;
  static constexpr int kRuns = kFormat == kBF16 ? 2 : 4;
  static constexpr int kColumns = kRuns * kRunColumns;
  static constexpr int kPairs = 4 * kRuns;             // per lane and row
  static constexpr int kWords = kPairs * kBits / 16;   // per lane and row
  static constexpr int kScales = kFormat == kBF16 ? 0 : kFormat == kQ8 ? 4 : 2;  // per row
  static constexpr int kRunsPerScale = kFormat == kQ8 ? 1 : 2;
  static constexpr int kCodeBytes = kWarp * 2 * kWords * 4;
  static constexpr int kBlockScalesAt = kCodeBytes + kTileRows * kScales * 2;
  static constexpr int kBytes = kBlockScalesAt + (kFormat == kNVFP4 ? kTileRows * kColumns / 16 : 0);

  // Words go in planes of 16 bytes per lane; Q5's last plane has 8.
  static DEVICE int word_offset(int lane, int half, int word) {
    const int i = half * kWords + word;
    const int lane_bytes = i / 4 * 4 + 4 <= 2 * kWords ? 16 : 8;
    return i / 4 * (16 * kWarp) + lane * lane_bytes + i % 4 * 4;
  }

  static DEVICE int scale_offset(int lane, int half, int scale) {
    return kCodeBytes + (lane / 4 * kScales + scale) * 4 + half * 2;
  }

  // One byte for each run. Two lanes share a block of 16 columns.
  static DEVICE int block_scales_offset(int lane, int half) { return kBlockScalesAt + lane / 2 * 8 + half * 4; }
};

// Calls body with a tag whose `value` is the format as a constant.
template <int kFormat>
struct FormatTag {
  static constexpr int value = kFormat;
};

template <class Body>
DEVICE void with_format(int format, Body body) {
  switch (format) {
    case kQ4: body(FormatTag<kQ4>{}); break;
    case kQ5: body(FormatTag<kQ5>{}); break;
    case kQ6: body(FormatTag<kQ6>{}); break;
    case kQ8: body(FormatTag<kQ8>{}); break;
    case kFP8: body(FormatTag<kFP8>{}); break;
    case kNVFP4: body(FormatTag<kNVFP4>{}); break;
    default: body(FormatTag<kBF16>{});
  }
}

// Where the bits of one pair lie in a row's words: a field of each 16-bit half.
struct Field {
  int word, shift;  // where it is
  int bits, place;  // how long it is, and where in the code it belongs
};

// Most pairs are one field. Q5 and Q6 leave spare bits at the top of each half,
// and their last pairs are pieced together from those.
template <int kFormat>
struct Fields {
  static constexpr int kBits = Layout<kFormat>::kBits;
  static constexpr int kPerWord = 16 / kBits;
  static constexpr int kWhole = kPerWord * Layout<kFormat>::kWords;

  static DEVICE constexpr int count(int pair) { return pair < kWhole ? 1 : kBits == kQ5 ? 5 : 2; }

  static DEVICE constexpr Field get(int pair, int i) {
    if (pair < kWhole) return {pair / kPerWord, pair % kPerWord * kBits, kBits, 0};
    if (kBits == kQ5) return {i, 15, 1, i};
    const int trio = (pair - kWhole) / 2 * 3, which = (pair - kWhole) % 2;
    return i == 0 ? Field{trio + which, 12, 4, 0} : Field{trio + 2, 12 + 2 * which, 2, 4};
  }
};

// One lane's share of a chunk, in registers.
template <int kFormat>
struct Chunk {
  using L = Layout<kFormat>;

  uint32_t words[2 * L::kWords];
  uint32_t scales[L::kScales + 1];  // FP16 pairs: half 0, half 1
  uint2 block_scales;

  DEVICE void load(const uint8_t* chunk, int lane) {
#pragma unroll
    for (int i = 0; i < 2 * L::kWords; i += 4) {
      const uint8_t* at = chunk + L::word_offset(lane, 0, i);
      if (i + 4 <= 2 * L::kWords) {
        const uint4 v = *reinterpret_cast<const uint4*>(at);
        words[i] = v.x, words[i + 1] = v.y, words[i + 2] = v.z, words[i + 3] = v.w;
      } else {
        const uint2 v = *reinterpret_cast<const uint2*>(at);
        words[i] = v.x, words[i + 1] = v.y;
      }
    }
#pragma unroll
    for (int i = 0; i < L::kScales; i += 2) {
      const uint2 v = *reinterpret_cast<const uint2*>(chunk + L::scale_offset(lane, 0, i));
      scales[i] = v.x, scales[i + 1] = v.y;
    }
    if (kFormat == kNVFP4) block_scales = *reinterpret_cast<const uint2*>(chunk + L::block_scales_offset(lane, 0));
  }

  // The stored bits of one pair, in the low bits of each half of rest.
  DEVICE uint32_t bits(int half, int pair, uint32_t rest) const {
#pragma unroll
    for (int i = 0; i < Fields<kFormat>::count(pair); i++) {
      const Field f = Fields<kFormat>::get(pair, i);
      const uint32_t word = words[half * L::kWords + f.word];
      rest = mask_into(word >> (f.shift - f.place), (((1u << f.bits) - 1) << f.place) * kBothHalves, rest);
    }
    return rest;
  }

  // The codes of one pair as exact BF16 values. A code of up to 7 bits, placed in
  // the mantissa of 128.0, reads as 128 + code. Q4 to Q6 are stored with half
  // their range added.
  DEVICE uint32_t codes(int half, int pair) const {
    constexpr uint32_t k128 = 0x4300 * kBothHalves, kMinus128 = 0xC300 * kBothHalves, kOne = 0x3F80 * kBothHalves;
    const Field f = Fields<kFormat>::get(pair, 0);
    const uint32_t low = words[half * L::kWords + f.word] >> f.shift;
    if constexpr (kFormat == kBF16) {
      return low;
    } else if constexpr (kFormat == kFP8) {
      return widen_pair<4, 3>(low);
    } else if constexpr (kFormat == kNVFP4) {
      const uint32_t block_scale = __byte_perm(half ? block_scales.y : block_scales.x, 0, pair / 4 * 0x1111);
      return pair_fma(widen_pair<2, 1>(low), widen_pair<4, 3>(block_scale), 0);
    } else if constexpr (kFormat == kQ8) {
      return widen_integers<8>(low);
    } else {
      return pair_fma(bits(half, pair, k128), kOne, kMinus128 + (kBothHalves << (L::kBits - 1)));
    }
  }

  // The A operand of the first or second MMA of a run.
  DEVICE void operand(uint32_t (&a)[4], int run, int second) const {
#pragma unroll
    for (int i = 0; i < 4; i++) a[i] = codes(i % 2, 4 * run + 2 * second + i / 2);
  }

  DEVICE float scale(int half, int run) const {
    if constexpr (kFormat == kBF16) return 1.0f;
    if constexpr (L::kRowFactor) return __uint_as_float(scales[half]);
    return __half2float(__ushort_as_half(scales[run / L::kRunsPerScale] >> (16 * half)));
  }
};

// A run of rows in one format.
struct Segment {
  const uint8_t* tiles;
  int format;
  int first_row;  // in the result
  int rows;       // of the result; a gated tile gives 8, from 8 gate and 8 up rows
  int tile_count;
  int width;      // columns, padded to 128
  int first_block, blocks;  // its share of a launch
};
