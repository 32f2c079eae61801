// For decoding: a tile of the cache in shared memory, as it is stored. Each warp reads
// the 64 values of every row that share a scale, and widens their bare codes in
// registers, exactly. The scales then go to the far fewer scores and weights.
#pragma once

#include "attention.cuh"

constexpr int kWarpValues = kScaleGroup;
constexpr int kTileSets = kKeyTile / 8;

// The scales of a lane's two keys in each set of 8.
using TileScales = float[kTileSets][2];

template <int kDim, int kCoding>
struct CodeTile {
  static constexpr int kBits = kCoding % 32, kThreads = kDim / kWarpValues * kWarp;
  // ldmatrix moves 16 bits at a time, so this many codes stay together.
  static constexpr int kWoven = 16 / kBits;
  static constexpr int kRowScales = kCoding == kCacheBF16 ? 0 : kCoding == kCacheFP8 ? 1 : kDim / kScaleGroup;
  // The padding keeps 8 rows in different banks. Twin: narrowBytes in attention.go.
  static constexpr int kRowBytes = kDim * kBits / 8, kRowStride = kRowBytes + 16;
  static constexpr int kScalesAt = kKeyTile * kRowStride, kScaleBytes = kKeyTile * kRowScales * 2, kBytes = kScalesAt + kScaleBytes;

  const uint8_t* memory;

  // Starts the copies. Rows from valid_rows on become zero.
  DEVICE void fetch(const Cache& cache, size_t tile, int valid_rows) const {
    constexpr int kVectors = kRowBytes / 16;
    const uint8_t* from = cache.tiles + tile * cache.tile_bytes + 16 * threadIdx.x;
    const uint32_t to = shared_address(memory);
#pragma unroll
    for (int i = 0; i < kKeyTile; i += kThreads / kVectors) {
      const int row = i + threadIdx.x / kVectors;
      copy_async(to + row * kRowStride + threadIdx.x % kVectors * 16, from + i * kRowBytes, row < valid_rows);
    }
    if (int(16 * threadIdx.x) < kScaleBytes) copy_async(to + kScalesAt + 16 * threadIdx.x, from + kKeyTile * kRowBytes);
  }

  // Which of the warp's values is the first of a lane's pair i from load<false>. The
  // second is kWoven further on.
  static DEVICE int first_of_pair(int i) { return (i / kWoven * 8 + lane_id() % 4 * 2) * kWoven + i % kWoven; }

  // Loads a set of 8 rows as halves of B operands. Transposed, a pair is two rows' codes,
  // and column n of pair i is value (i / kWoven * 8 + n) * kWoven + i % kWoven.
  template <bool kTransposed>
  DEVICE void load(uint32_t (&pairs)[kWarpValues / 8], int set, int warp) const {
    constexpr int kWords = kWarpValues / 8 / kWoven;
    const uint32_t row = shared_address(memory) + (8 * set + lane_id() % 8) * kRowStride + 16 * (warp * kWords + lane_id() / 8 % kWords);
#pragma unroll
    for (int first = 0; first < kWords; first += 4) {
      uint32_t words[4];
      if (kTransposed) load_matrices_transposed(words, row + 16 * first);
      else load_matrices(words, row + 16 * first);
#pragma unroll
      for (int i = 0; i < (kWords < 4 ? kWords : 4) * kWoven; i++) pairs[first * kWoven + i] = widen(words[i / kWoven] >> i % kWoven * kBits);
    }
  }

  // Those of rows from valid_rows on may be anything, so they read as zero.
  DEVICE void load_scales(TileScales& scales, int warp, int valid_rows) const {
    const __half* stored = reinterpret_cast<const __half*>(memory + kScalesAt) + (kRowScales > 1 ? warp : 0);
#pragma unroll
    for (int i = 0; i < 2 * kTileSets; i++) {
      const int row = i / 2 * 8 + lane_id() % 4 * 2 + i % 2;
      scales[i / 2][i % 2] = kRowScales == 0 ? 1.0f : row < valid_rows ? __half2float(stored[row * kRowScales]) : 0.0f;
    }
  }

 private:
  static DEVICE uint32_t widen(uint32_t codes) {
    if constexpr (kCoding == kCacheBF16) return codes;
    else if constexpr (kCoding == kCacheFP8) return widen_pair<4, 3>(codes);
    else return widen_integers<kBits>(codes);
  }
};
