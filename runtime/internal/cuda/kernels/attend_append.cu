// attend_append: q = rope(norm(query)) into the queries as BF16, and k =
// rope(norm(key)) and the value into the cache, as backend.CacheType describes.
//
// Launch: one block per column (x) and head (y: queries, keys, values), with one
// thread for each of padded_dim values. Bound by latency.

#include <cuda_fp8.h>

#include "attention.cuh"

// The largest magnitude in each run of n threads' values. It compares their bits,
// since fmaxf would drop a NaN.
DEVICE float largest_of_run(float value, int n) {
  __shared__ uint32_t warp_largest[kMaxHeadDim / kWarp];
  uint32_t bits = __reduce_max_sync(kAllLanes, __float_as_uint(value) & 0x7FFFFFFFu);
  if (lane_id() == 0) warp_largest[threadIdx.x / kWarp] = bits;
  __syncthreads();
  for (int w = 0; w < n / kWarp; w++) bits = max(bits, warp_largest[threadIdx.x / n * (n / kWarp) + w]);
  return __uint_as_float(bits);
}

DEVICE void store_in_cache(const Cache& cache, size_t tile, int token, float x) {
  const int d = threadIdx.x;
  uint8_t* row = cache.tiles + tile * cache.tile_bytes + token * cache.row_bytes;
  if (cache.coding == kCacheBF16) {
    reinterpret_cast<bf16*>(row)[d] = x;
    return;
  }
  const bool fp8 = cache.coding == kCacheFP8;
  const int group = fp8 ? blockDim.x : kScaleGroup;
  const float limit = fp8 ? 448 : cache.coding == kCacheInt8 ? 127 : 7;
  float exact = largest_of_run(x, group) / limit;
  if (fp8 && exact > 0 && isfinite(exact)) exact = fminf(fmaxf(exact, 0x1p-24f), 65504);
  const __half scale = __float2half_rn(exact);
  const float scaled = __half2float(scale) > 0 ? fmaxf(-limit, fminf(limit, x * (1 / __half2float(scale)))) : 0;

  const int code = fp8 ? __nv_cvt_float_to_fp8(scaled, __NV_SATFINITE, __NV_E4M3) : __float2int_rn(scaled);
  const int neighbour = __shfl_xor_sync(kAllLanes, code, 1);
  if (cache.coding != kCacheInt4) row[d] = code;
  else if (d % 2 == 0) row[d / 2] = (code & 15) | neighbour << 4;
  __half* scales = reinterpret_cast<__half*>(row + (kKeyTile - token) * cache.row_bytes);
  if (d % group == 0) scales[(token * blockDim.x + d) / group] = scale;
}

KERNEL __launch_bounds__(kMaxHeadDim) attend_append(const __grid_constant__ AttentionArgs args) {
  __shared__ float weighted[kMaxHeadDim];
  const Column& column = args.step.columns[blockIdx.x];
  const int d = threadIdx.x, head = blockIdx.y, pairs = args.rotary_pairs;
  const bool is_query = head < args.heads, is_value = head >= args.heads + args.kv_heads;
  const int page = args.step.pages[args.step.spans[column.span].first_page + column.index / kPageTokens];
  const size_t tile = is_query ? 0 : cache_tile(args, page, (head - args.heads) % args.kv_heads, column.index);
  const float* norm = is_value ? nullptr : is_query ? args.query_norm : args.key_norm;
  const float weight = norm && d < args.head_dim ? norm[d] : 1.0f;

  // The angle is reduced in FP64: at position 262,144 FP32 would be 0.01 off.
  const bool rotates = !is_value && d < 2 * pairs;
  float sine = 0, cosine = 1;
  if (rotates) {
    const double turns = column.position[args.axes[d % pairs]] * args.turns[d % pairs];
    sincospif(2 * float(turns - rint(turns)), &sine, &cosine);
  }

  follow_previous();
  const int source_head = is_value && args.gated ? head + args.heads : head;
  const float x = d < args.head_dim ? args.in[size_t(blockIdx.x) * args.in_stride + source_head * args.head_dim + d] : 0;
  weighted[d] = x * weight;
  const float squares = block_sum(x * x);

  float result = weighted[d];
  if (rotates) result = result * cosine + (d < pairs ? -weighted[d + pairs] : weighted[d - pairs]) * sine;
  if (norm) result *= rsqrtf(squares / args.head_dim + (is_query ? args.query_eps : args.key_eps));
  const Cache& cache = is_value ? args.values : args.keys;
  result = hadamard(result, cache.rotation);
  if (is_query) args.queries[(size_t(blockIdx.x) * args.heads + head) * args.padded_dim + d] = result;
  else store_in_cache(cache, tile, column.index % kKeyTile, result);
}
