// sample_count, sample_slices, sample_draw: choose tokens as backend.Draw
// describes. sample_shortlist lists the best ones in place of drawing.
//
// A token's penalized logit and its id make one 64-bit key that sorts in the
// sampler's order. sample_slices finds the best key of each slice of the
// vocabulary. The k-th best of those is a floor for the k best of all, so
// sample_draw looks into k slices only and sorts the few keys above the floor.
// A k beyond the number of slices makes it sort the whole vocabulary.
//
// Launch: sample_count one block per span; sample_slices one per slice (x) and
// draw (y); the others one per set of scratch memory, taking the draws in turn.
// Bound by latency.

#include "device.cuh"
#include "step.cuh"

using Key = unsigned long long;

constexpr int kSlices = 256;
constexpr int kSliceThreads = 256;
constexpr int kDrawThreads = 1024;
constexpr Key kNoKey = 0, kNonFiniteKey = ~Key{0};

struct SampleArgs {
  Step step;
  const Draw* draws;    // null for a shortlist, which takes each output as it is
  const float* logits;  // [outputs, stride]
  int* counts;          // [slot, tokens]
  Key* slice_keys;      // [draws, kSlices]
  Key* candidates;      // [blocks, capacity]
  double* running;      // [blocks, capacity]: sums of the sorted candidates' weights
  int* drawn;           // [draws], in host memory
  float* shortlist;     // [outputs, ids | logits]
  int tokens, stride;
  int capacity;  // a power of two, at least tokens
  int slice_tokens;
  int draw_count;
  int listed;  // the length of a shortlist
};

DEVICE Draw draw_at(const SampleArgs& args, int i) { return args.draws ? args.draws[i] : Draw{0, i, -1}; }

DEVICE Key key_of(const SampleArgs& args, const Draw& draw, int token) {
  float logit = args.logits[size_t(draw.output) * args.stride + token];
  if (!isfinite(logit)) return kNonFiniteKey;
  if (draw.mask >= 0 && !(args.step.pages[draw.mask + token / 32] >> token % 32 & 1)) return kNoKey;
  if (draw.presence != 0 || draw.frequency != 0) {
    int count = args.counts[size_t(draw.slot) * args.tokens + token];
    for (int i = 0; i < draw.drafts; i++) count += args.step.columns[draw.first_draft + i].token == token;
    logit = logit - (count > 0 ? draw.presence : 0) - __fmul_rn(draw.frequency, count);
  }
  return Key(ordered_bits(logit)) << 32 | ~uint32_t(token);
}

DEVICE int token_of(Key key) { return key == kNoKey || key == kNonFiniteKey ? -1 : ~int(key); }
DEVICE float logit_of(Key key) { return from_ordered_bits(key >> 32); }

KERNEL sample_count(const __grid_constant__ SampleArgs args) {
  const Span& span = args.step.spans[blockIdx.x];
  int* counts = args.counts + size_t(span.slot) * args.tokens;
  follow_previous();
  if (span.reset_counts) {
    for (int token = threadIdx.x; token < args.tokens; token += blockDim.x) counts[token] = 0;
  }
  __syncthreads();
  if (threadIdx.x < span.counted_count && unsigned(span.counted[threadIdx.x]) < args.tokens) atomicAdd(counts + span.counted[threadIdx.x], 1);
}

KERNEL __launch_bounds__(kSliceThreads) sample_slices(const __grid_constant__ SampleArgs args) {
  __shared__ Key warp_best[kSliceThreads / kWarp];
  const Draw draw = draw_at(args, blockIdx.y);
  follow_previous();
  Key best = kNoKey;
  const int end = min(args.tokens, int(blockIdx.x + 1) * args.slice_tokens);
  for (int token = blockIdx.x * args.slice_tokens + threadIdx.x; token < end; token += kSliceThreads) {
    best = max(best, key_of(args, draw, token));
  }
  best = lane_max(best);
  if (lane_id() == 0) warp_best[threadIdx.x / kWarp] = best;
  __syncthreads();
  best = lane_max(warp_best[lane_id() % (kSliceThreads / kWarp)]);
  if (threadIdx.x == 0) args.slice_keys[blockIdx.y * kSlices + blockIdx.x] = best;
}

// Bitonic sort, largest first; keys has room up to the next power of two.
DEVICE void sort_keys(Key* keys, int count) {
  int size = 1;
  while (size < count) size *= 2;
  for (int i = count + threadIdx.x; i < size; i += kDrawThreads) keys[i] = kNoKey;
  __syncthreads();
  for (int run = 2; run <= size; run *= 2) {
    for (int gap = run / 2; gap > 0; gap /= 2) {
      for (int pair = threadIdx.x; pair < size / 2; pair += kDrawThreads) {
        const int i = 2 * pair - (pair & (gap - 1));
        const Key a = keys[i], b = keys[i + gap];
        if ((a < b) == ((i & run) == 0)) keys[i] = b, keys[i + gap] = a;
      }
      __syncthreads();
    }
  }
}

// How many of 0..count-1 satisfy the predicate.
template <class Predicate>
DEVICE int count_where(int count, Predicate holds) {
  int total = 0;
  for (int first = 0; first < count; first += kDrawThreads) {
    total += __syncthreads_count(first + threadIdx.x < count && holds(first + threadIdx.x));
  }
  return total;
}

// Puts the top_k best keys first in candidates, sorted, and returns how many there are.
DEVICE int collect_candidates(Key* candidates, const SampleArgs& args, const Draw& draw, const Key* sorted_slices, int top_k) {
  __shared__ int count;
  if (threadIdx.x == 0) count = 0;
  __syncthreads();
  const Key floor = top_k <= kSlices ? sorted_slices[top_k - 1] : kNoKey;
  for (int i = threadIdx.x; i < min(top_k, kSlices) * args.slice_tokens; i += kDrawThreads) {
    const Key slice = sorted_slices[i / args.slice_tokens];
    const int token = token_of(slice) / args.slice_tokens * args.slice_tokens + i % args.slice_tokens;
    if (slice == kNoKey || token >= args.tokens) continue;
    const Key key = key_of(args, draw, token);
    if (key >= floor && key != kNoKey) candidates[atomicAdd(&count, 1)] = key;
  }
  __syncthreads();
  sort_keys(candidates, count);
  return min(count, top_k);
}

// Draws among the top_k sorted candidates.
DEVICE Key draw_from(const Key* candidates, double* running, const Draw& draw, int top_k) {
  __shared__ double shares[kDrawThreads];
  const float best = logit_of(candidates[0]);
  const auto weight = [&](int i) { return expf((logit_of(candidates[i]) - best) / draw.temperature); };
  const int share = (top_k + kDrawThreads - 1) / kDrawThreads;
  const int begin = min(int(threadIdx.x) * share, top_k), end = min(begin + share, top_k);

  double sum = 0;
  for (int i = begin; i < end; i++) sum += weight(i);
  shares[threadIdx.x] = sum;
  __syncthreads();
  sum = 0;
  for (int i = 0; begin < end && i < threadIdx.x; i++) sum += shares[i];
  for (int i = begin; i < end; i++) running[i] = sum += weight(i);
  __syncthreads();

  const double nucleus = draw.top_p * running[top_k - 1];
  const int kept = count_where(top_k, [&](int i) { return i == 0 || (weight(i) >= draw.min_p && running[i - 1] < nucleus); });
  const double target = draw.uniform * running[kept - 1];
  return candidates[count_where(kept - 1, [&](int i) { return running[i] <= target; })];
}

// Calls finish(i, draw, slices, candidates) for each of the block's draws, with
// the slices' best keys sorted.
template <class Finish>
DEVICE void for_each_draw(const SampleArgs& args, Finish finish) {
  __shared__ Key slices[kSlices];
  follow_previous();
  for (int i = blockIdx.x; i < args.draw_count; i += gridDim.x) {
    if (threadIdx.x < kSlices) slices[threadIdx.x] = args.slice_keys[i * kSlices + threadIdx.x];
    sort_keys(slices, kSlices);
    finish(i, draw_at(args, i), slices, args.candidates + size_t(blockIdx.x) * args.capacity);
    __syncthreads();
  }
}

KERNEL __launch_bounds__(kDrawThreads, 1) sample_draw(const __grid_constant__ SampleArgs args) {
  for_each_draw(args, [&](int i, const Draw& draw, const Key* slices, Key* candidates) {
    Key chosen = slices[0];
    if (token_of(chosen) >= 0 && draw.temperature > 0) {
      const int top_k = collect_candidates(candidates, args, draw, slices, min(draw.top_k, args.tokens));
      chosen = draw_from(candidates, args.running + size_t(blockIdx.x) * args.capacity, draw, top_k);
    }
    if (threadIdx.x == 0) args.drawn[i] = token_of(chosen);
  });
}

KERNEL __launch_bounds__(kDrawThreads) sample_shortlist(const __grid_constant__ SampleArgs args) {
  for_each_draw(args, [&](int i, const Draw& draw, const Key* slices, Key* candidates) {
    const bool finite = slices[0] != kNonFiniteKey;
    if (finite) collect_candidates(candidates, args, draw, slices, args.listed);
    if (threadIdx.x >= args.listed) return;
    const Key key = finite ? candidates[threadIdx.x] : kNonFiniteKey;
    args.shortlist[2 * i * args.listed + threadIdx.x] = token_of(key);
    args.shortlist[(2 * i + 1) * args.listed + threadIdx.x] = logit_of(key);
  });
}
