// For prefill: brings a block's share of the cache through shared memory as BF16,
// kKeys keys and values at a time. A BF16 cache has two stages there. A quantized one
// has two stages of codes, which all threads widen into one of BF16.
#pragma once

#include "flash.cuh"
#include "hopper.cuh"

// Eight codes as BF16. An integer code, offset to be positive, is placed in the
// mantissa of 32768.0; the FMA takes the offset off again without rounding.
template <int kCoding>
DEVICE uint4 widen_codes(const uint8_t* codes, int vector, float scale) {
  uint32_t pairs[4];
  if constexpr (kCoding == kCacheInt4) {
    const uint32_t word = reinterpret_cast<const uint32_t*>(codes)[vector] ^ 0x88888888u;
    const uint32_t even = word & 0x0F0F0F0Fu, odd = word >> 4 & 0x0F0F0F0Fu;
    const auto value = [&](uint32_t bytes, int i) { return fmaf(__uint_as_float(__byte_perm(bytes, 0x47000000u, 0x7404 + 16 * i)), scale, -32776 * scale); };
#pragma unroll
    for (int i = 0; i < 4; i++) pairs[i] = make_pair(value(even, i), value(odd, i));
  } else {
    const uint2 words = reinterpret_cast<const uint2*>(codes)[vector];
#pragma unroll
    for (int i = 0; i < 4; i++) {
      const uint32_t word = i < 2 ? words.x : words.y;
      if constexpr (kCoding == kCacheFP8) {
        const uint32_t pair = widen_pair<4, 3>(__byte_perm(word, 0, i % 2 ? 0x4342 : 0x4140));
        pairs[i] = make_pair(pair_first(pair) * scale, pair_second(pair) * scale);
      } else {
        const auto value = [&](int j) { return fmaf(__uint_as_float(__byte_perm(word ^ 0x80808080u, 0x47000000u, 0x7404 + 16 * j)), scale, -32896 * scale); };
        pairs[i] = make_pair(value(i % 2 * 2), value(i % 2 * 2 + 1));
      }
    }
  }
  return {pairs[0], pairs[1], pairs[2], pairs[3]};
}

template <int kDim, int kKeys, int kThreads>
class KeyStream {
 public:
  using Rows = SharedRows<kKeys, kDim>;

  DEVICE KeyStream(const AttentionArgs& args, uint8_t* memory) : args_(args), memory_(memory) {}

  // The first byte of shared memory that the stream does not use.
  DEVICE uint8_t* end() const { return codes(coded() ? 2 : 1); }

  // As walk_keys, but use(keys, values, first_key, fetch_next) gets rows that all
  // threads may read.
  template <bool kForWgmma = false, int kRows, class Start, class Use>
  DEVICE bool run(const QueryBlock<kRows>& block, Start start, Use use) const {
    const auto fetch = [&](int stage, size_t tile, int valid_rows) {
      fetch_side(args_.keys, keys(stage), codes(stage), tile, valid_rows);
      fetch_side(args_.values, values(stage), value_codes(stage), tile, valid_rows);
    };
    return walk_keys<kKeys>(block, fetch, start, [&](int stage, int first_key, auto fetch_next) {
      if (coded()) {
        __syncthreads();
        fetch_next();
        widen(args_.keys, keys(stage), codes(stage), block.keys.last + 1 - first_key);
        widen(args_.values, values(stage), value_codes(stage), block.keys.last + 1 - first_key);
      }
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
      if (kForWgmma) publish_shared();
#endif
      __syncthreads();
      use(keys(stage), values(stage), first_key, [&] {
        if (!coded()) fetch_next();
      });
    });
  }

 private:
  static constexpr int kTiles = kKeys / kKeyTile;

  DEVICE bool coded() const { return args_.keys.coding != kCacheBF16; }
  DEVICE Rows keys(int stage) const { return {shared_address(memory_) + (coded() ? 0 : 2 * stage * Rows::kBytes)}; }
  DEVICE Rows values(int stage) const { return {keys(stage).address + Rows::kBytes}; }
  DEVICE uint8_t* codes(int stage) const {
    return memory_ + 2 * Rows::kBytes + stage * kTiles * (args_.keys.tile_bytes + args_.values.tile_bytes);
  }
  DEVICE uint8_t* value_codes(int stage) const { return codes(stage) + kTiles * args_.keys.tile_bytes; }

  // What lies past the valid rows may be anything, so it ends up as zeros.
  DEVICE void fetch_side(const Cache& cache, Rows rows, uint8_t* codes, size_t tile, int valid_rows) const {
    const uint8_t* from = cache.tiles + tile * cache.tile_bytes;
    if (!coded()) return rows.template fill<kThreads>(valid_rows, [&](int row) { return reinterpret_cast<const bf16*>(from) + row * kDim; });
    for (int at = 16 * threadIdx.x; at < kTiles * cache.tile_bytes; at += 16 * kThreads) copy_async(shared_address(codes) + at, from + at);
  }

  DEVICE void widen(const Cache& cache, Rows to, const uint8_t* codes, int valid_rows) const {
#pragma unroll 1
    for (int i = 0; i < kTiles; i++, codes += cache.tile_bytes, valid_rows -= kKeyTile, to.address += kKeyTile * 128) {
      if (cache.coding == kCacheInt8) widen_tile<kCacheInt8>(to, codes, valid_rows);
      else if (cache.coding == kCacheInt4) widen_tile<kCacheInt4>(to, codes, valid_rows);
      else widen_tile<kCacheFP8>(to, codes, valid_rows);
    }
  }

  template <int kCoding>
  DEVICE void widen_tile(Rows to, const uint8_t* tile, int valid_rows) const {
    constexpr int kVectors = kDim / 8, kBatch = 4;
    const __half* scales = reinterpret_cast<const __half*>(tile + kKeyTile * kDim * (kCoding % 32) / 8);
    constexpr int kRounds = kKeyTile * kVectors / kThreads, kAtOnce = kRounds < kBatch ? kRounds : kBatch;
#pragma unroll
    for (int first = 0; first < kRounds; first += kAtOnce) {
      // Loads first: the compiler cannot move them above the stores.
      uint4 wide[kAtOnce];
#pragma unroll
      for (int i = 0; i < kAtOnce; i++) {
        const int vector = (first + i) * kThreads + threadIdx.x, row = vector / kVectors;
        const float scale = __half2float(scales[kCoding == kCacheFP8 ? row : vector / 8]);
        wide[i] = widen_codes<kCoding>(tile, vector, row < valid_rows ? scale : 0.0f);
      }
#pragma unroll
      for (int i = 0; i < kAtOnce; i++) {
        const int vector = (first + i) * kThreads + threadIdx.x;
        *reinterpret_cast<uint4*>(shared + (to.at(vector / kVectors, vector % kVectors) - shared_address(shared))) = wide[i];
      }
    }
  }

  const AttentionArgs& args_;
  uint8_t* memory_;
};
