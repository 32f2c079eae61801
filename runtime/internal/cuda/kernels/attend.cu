// attend_64, attend_128, attend_256: the flash attention of flash.cuh with
// mma.sync, for any card and cache. A quantized tile is widened to BF16 in shared
// memory, by all four warps, even when decoding gives rows to only one.
//
// Launch: 4 warps of 16 rows. Bound by memory when decoding, by shared memory and
// the tensor cores in prefill.

#include "flash.cuh"

constexpr int kAttendThreads = 4 * kWarp;
constexpr int kAttendRows = 64;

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

template <int kCoding, int kDim>
DEVICE void widen_tile_of(SharedRows<kKeyTile, kDim> to, const uint8_t* tile, int valid_rows) {
  const __half* scales = reinterpret_cast<const __half*>(tile + kKeyTile * kDim * (kCoding % 32) / 8);
#pragma unroll
  for (int first = 0; first < kKeyTile * kDim / 8; first += kAttendThreads) {
    const int vector = first + threadIdx.x, row = vector / (kDim / 8);
    const uint4 v = widen_codes<kCoding>(tile, vector, row < valid_rows ? __half2float(scales[vector / 8]) : 0.0f);
    asm volatile("st.shared.v4.b32 [%0], {%1,%2,%3,%4};" ::"r"(to.at(row, vector % (kDim / 8))), "r"(v.x), "r"(v.y), "r"(v.z), "r"(v.w));
  }
}

template <int kDim>
DEVICE void widen_tile(SharedRows<kKeyTile, kDim> to, const uint8_t* tile, int coding, int valid_rows) {
  if (coding == kCacheInt8) widen_tile_of<kCacheInt8>(to, tile, valid_rows);
  else if (coding == kCacheInt4) widen_tile_of<kCacheInt4>(to, tile, valid_rows);
  else widen_tile_of<kCacheFP8>(to, tile, valid_rows);
}

DEVICE void fetch_codes(uint8_t* to, const Cache& cache, size_t tile) {
  const uint8_t* from = cache.tiles + tile * cache.tile_bytes;
  for (int at = 16 * threadIdx.x; at < cache.tile_bytes; at += 16 * kAttendThreads) copy_async(shared_address(to) + at, from + at);
}

template <int kDim>
DEVICE void add_tile(RunningAttention<kDim, kKeyTile>& state, SharedRows<kAttendRows, kDim> queries,
                     SharedRows<kKeyTile, kDim> keys, SharedRows<kKeyTile, kDim> values, int first_key, float score_scale) {
  const int lane = lane_id();
  float score[kKeyTile / 8][4] = {};
#pragma unroll
  for (int v = 0; v < kDim / 8; v += 2) {
    uint32_t q[4], k[4];
    load_matrices(q, queries.at(threadIdx.x / kWarp * 16 + lane % 16, v + lane / 16));
#pragma unroll
    for (int set = 0; set < kKeyTile / 8; set += 2) {
      load_matrices(k, keys.at(8 * set + lane / 16 * 8 + lane % 8, v + lane / 8 % 2));
      mma(score[set], q, k[0], k[1]);
      mma(score[set + 1], q, k[2], k[3]);
    }
  }
  uint32_t weights[kKeyTile / 16][4];
  state.soften(weights, score, first_key, score_scale);
#pragma unroll
  for (int step = 0; step < kKeyTile / 16; step++) {
#pragma unroll
    for (int v = 0; v < kDim / 8; v += 2) {
      uint32_t value[4];
      load_matrices_transposed(value, values.at(16 * step + lane % 16, v + lane / 16));
      mma(state.sum[v], weights[step], value[0], value[1]);
      mma(state.sum[v + 1], weights[step], value[2], value[3]);
    }
  }
}

// Shared memory holds the queries, then two stages of BF16 keys and values, or
// one such stage and two of codes.
template <int kDim>
DEVICE void attend(const AttentionArgs& args) {
  using Queries = SharedRows<kAttendRows, kDim>;
  using Tile = SharedRows<kKeyTile, kDim>;
  const bool coded = args.keys.coding != kCacheBF16;
  const Queries queries{shared_address(shared)};
  const auto keys = [&](int stage) { return Tile{queries.address + Queries::kBytes + (coded ? 0 : 2 * stage * Tile::kBytes)}; };
  const auto values = [&](int stage) { return Tile{keys(stage).address + Tile::kBytes}; };
  const auto codes = [&](int stage) {
    return shared + Queries::kBytes + 2 * Tile::kBytes + stage * (args.keys.tile_bytes + args.values.tile_bytes);
  };

  const QueryBlock<kAttendRows> block(args);
  const int key_step = args.splits * kKeyTile, skipped = block.keys.first / kKeyTile;
  int first_key = (skipped + (block.split + args.splits - skipped % args.splits) % args.splits) * kKeyTile;
  if (first_key > block.keys.last) return follow_previous();
  size_t tile = block.tile_of(first_key);
  const auto fetch = [&](int key, int stage) {
    if (coded) {
      fetch_codes(codes(stage), args.keys, tile);
      fetch_codes(codes(stage) + args.keys.tile_bytes, args.values, tile);
    } else {
      block.template fetch_keys<kAttendThreads>(keys(stage), values(stage), tile, key);
    }
    commit_copies();
    tile = block.tile_of(key + key_step);
  };
  RunningAttention<kDim, kKeyTile> state(block);
  const bool has_rows = 16 * warp_id() < block.rows;

  follow_previous();
  block.template fetch_queries<kAttendThreads>(queries);
  fetch(first_key, 0);
  for (int stage = 0; first_key <= block.keys.last; first_key += key_step, stage ^= 1) {
    wait_for_copies<0>();
    __syncthreads();
    if (first_key + key_step <= block.keys.last) fetch(first_key + key_step, stage ^ 1);
    if (coded) {
      widen_tile(keys(stage), codes(stage), args.keys.coding, block.keys.last + 1 - first_key);
      widen_tile(values(stage), codes(stage) + args.keys.tile_bytes, args.values.coding, block.keys.last + 1 - first_key);
      __syncthreads();
    }
    if (has_rows) add_tile(state, queries, keys(stage), values(stage), first_key, args.score_scale);
  }
  state.write(block);
}

KERNEL __launch_bounds__(kAttendThreads) attend_64(const __grid_constant__ AttentionArgs args) { attend<64>(args); }
KERNEL __launch_bounds__(kAttendThreads) attend_128(const __grid_constant__ AttentionArgs args) { attend<128>(args); }
KERNEL __launch_bounds__(kAttendThreads) attend_256(const __grid_constant__ AttentionArgs args) { attend<256>(args); }
