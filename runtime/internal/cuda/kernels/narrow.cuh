// The product for a few columns, shared by dense matrices and experts.
//
// Weights are the MMA's A operand and tokens its 8 columns, so 1 to 8 columns
// cost the same. Exact codes are multiplied first and scaled in FP32 afterwards.
// A block takes whole tiles and deals their chunks evenly to its warps, so the
// order of the sums never depends on the number of columns.
//
// Bound by memory: each warp streams one contiguous range through a ring of its
// own, which it fills before the previous kernel has ended.
#pragma once

#include "product.cuh"
#include "ring.cuh"

// One block's part of a product.
struct NarrowWork {
  const uint8_t* tiles;
  int first_tile, tile_count;
  const bf16* in;  // [columns, in_stride]
  int in_stride;
  int first_column, end_column;
  int warp_bytes;  // of shared memory
};

// A lane's activations for one chunk: the B operands of kSets sets of 8 columns.
template <int kRuns, int kSets>
struct Activations {
  const uint4* columns[kSets];
  uint4 runs[kSets][kRuns];

  DEVICE Activations(const NarrowWork& work) {
#pragma unroll
    for (int set = 0; set < kSets; set++) {
      // Spare lanes repeat the last column, which costs no further traffic.
      const int column = min(work.first_column + 8 * set + lane_id() / 4, work.end_column - 1);
      columns[set] = reinterpret_cast<const uint4*>(work.in + size_t(column) * work.in_stride) + lane_id() % 4;
    }
  }

  DEVICE void load(int chunk, int run) {
#pragma unroll
    for (int set = 0; set < kSets; set++) runs[set][run] = columns[set][(chunk * kRuns + run) * 4];
  }
};

// Adds a chunk's products to total. Each run's activations are replaced by those
// of the next chunk as soon as they are used, which hides their latency.
template <int kFormat, int kSets>
DEVICE void multiply_chunk(float (&total)[kSets][4], const Chunk<kFormat>& chunk,
                           Activations<Layout<kFormat>::kRuns, kSets>& in, int next_chunk) {
  using L = Layout<kFormat>;
#pragma unroll
  for (int first = 0; first < L::kRuns; first += L::kRunsPerScale) {
    float sum[kSets][4] = {};
#pragma unroll
    for (int run = first; run < first + L::kRunsPerScale; run++) {
      uint32_t a[4];
      chunk.operand(a, run, 0);
#pragma unroll
      for (int set = 0; set < kSets; set++) mma(sum[set], a, in.runs[set][run].x, in.runs[set][run].y);
      chunk.operand(a, run, 1);
#pragma unroll
      for (int set = 0; set < kSets; set++) mma(sum[set], a, in.runs[set][run].z, in.runs[set][run].w);
      in.load(next_chunk, run);
    }
#pragma unroll
    for (int set = 0; set < kSets; set++) {
#pragma unroll
      for (int i = 0; i < 4; i++) total[set][i] = fmaf(chunk.scale(i / 2, first), sum[set][i], total[set][i]);
    }
  }
}

// A tile may span several warps. The one that has its first chunk writes the
// result; each later one leaves its part in shared memory, ahead of its ring.
// await_operand returns once work.in may be read.
template <template <int> class Ring, int kFormat, int kSets, class Await>
DEVICE void narrow_product(const NarrowWork& work, const Segment& segment, const Result& result, Await await_operand) {
  using L = Layout<kFormat>;
  const int warp = warp_id(), warps = blockDim.x / kWarp;
  const auto part_of = [&](int w) { return reinterpret_cast<float4*>(shared + w * work.warp_bytes) + lane_id(); };

  const int tile_chunks = segment.width / L::kColumns, chunks = work.tile_count * tile_chunks;
  const int share = (chunks + warps - 1) / warps;
  const int begin = min(warp * share, chunks), end = min(begin + share, chunks);

  Ring<kFormat> ring(shared + warp * work.warp_bytes + kSets * kWarp * sizeof(float4),
                   work.tiles + (size_t(work.first_tile) * tile_chunks + begin) * L::kBytes, end - begin);
  int tile = begin / tile_chunks, k = begin % tile_chunks;
  await_operand();
  Activations<L::kRuns, kSets> in(work);
#pragma unroll
  for (int run = 0; run < L::kRuns; run++) in.load(k, run);

  float total[kSets][4];
  const auto write_tile = [&] {
#pragma unroll
    for (int i = 0; i < 2 * kSets; i++) {
      const int column = work.first_column + i / 2 * 8 + lane_id() % 4 * 2 + i % 2;
      if (column < work.end_column) result.write(segment, work.first_tile + tile, column, total[i / 2][i % 2], total[i / 2][2 + i % 2]);
    }
  };
  bool unfinished = false;
  for (int left = end - begin; left > 0;) {
    const bool owner = k == 0;
    const int count = min(left, tile_chunks - k);
    left -= count;
    memset(total, 0, sizeof total);
#pragma unroll 1
    for (int i = 0; i < count; i++) {
      Chunk<kFormat> chunk;
      ring.take(chunk);
      k = k + 1 == tile_chunks ? 0 : k + 1;
      multiply_chunk(total, chunk, in, k);
      // The sums depend on every load of the chunk.
      asm volatile("" : "+f"(total[0][0]), "+f"(total[0][2])::"memory");
      ring.release();
    }
    unfinished = owner && k != 0;
    if (unfinished) break;
    if (owner) {
      write_tile();
    } else {
#pragma unroll
      for (int set = 0; set < kSets; set++) {
        part_of(warp)[set * kWarp] = make_float4(total[set][0], total[set][1], total[set][2], total[set][3]);
      }
    }
    tile++;
  }
  __syncthreads();
  if (!unfinished) return;
  for (int w = warp + 1; w * share < (tile + 1) * tile_chunks; w++) {
#pragma unroll
    for (int set = 0; set < kSets; set++) {
      const float4 part = part_of(w)[set * kWarp];
      total[set][0] += part.x, total[set][1] += part.y, total[set][2] += part.z, total[set][3] += part.w;
    }
  }
  write_tile();
}
