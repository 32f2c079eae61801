// Steps 3 to 5 of backend.Draw, for a whole block: among one sorted list of keys,
// or among as many as it has threads.
#pragma once

#include "ranking.cuh"
#include "step.cuh"

DEVICE float weight_of(Key key, Key best, const Draw& draw) { return expf((logit_of(key) - logit_of(best)) / draw.temperature); }

// running[i] = the weights of sorted keys 0 to i, where the first weighs 1.
template <int kThreads>
DEVICE void accumulate_weights(float* running, const Key* keys, int count, const Draw& draw) {
  __shared__ float shares[kThreads];
  const int share = (count + kThreads - 1) / kThreads;
  const int begin = min(int(threadIdx.x) * share, count), end = min(begin + share, count);
  float sum = 0;
  for (int i = begin; i < end; i++) sum += weight_of(keys[i], keys[0], draw);
  shares[threadIdx.x] = sum;
  __syncthreads();
  sum = 0;
  for (int i = 0; begin < end && i < threadIdx.x; i++) sum += shares[i];
  for (int i = begin; i < end; i++) running[i] = sum += weight_of(keys[i], keys[0], draw);
  __syncthreads();
}

// Draws among the first count keys, at most one for each thread.
template <int kThreads>
DEVICE Key draw_from_list(const Key* keys, int count, const Draw& draw) {
  __shared__ float running[kThreads];
  accumulate_weights<kThreads>(running, keys, count, draw);
  const int i = threadIdx.x;
  const float nucleus = draw.top_p * running[count - 1];
  const int kept = __syncthreads_count(i == 0 || (i < count && weight_of(keys[i], keys[0], draw) >= draw.min_p && running[i - 1] < nucleus));
  return keys[__syncthreads_count(i < kept - 1 && running[i] <= draw.uniform * running[kept - 1])];
}

// One thread's sorted keys, of which the first count are still in the draw.
struct SortedList {
  const Key* keys;
  const float* running;  // from accumulate_weights
  int count;

  // How many keys hold, given that the first `known` do and that none does after one fails.
  template <class Holds>
  DEVICE int leading(int known, Holds holds) const {
    for (int end = count; known < end;) {
      const int middle = (known + end) / 2;
      if (holds(keys[middle])) known = middle + 1;
      else end = middle;
    }
    return known;
  }

  // Cuts all threads' lists to the fewest best keys that are enough, and returns the
  // last of those, which it finds bit by bit. measure(n) is that of a list's first n
  // keys. If all keys fall short, all stay.
  template <class Measure, class Enough>
  DEVICE Key keep_fewest(Measure measure, Enough enough) {
    Key last = kNoKey;
    int needed = 0;
    for (Key bit = Key{1} << 63; bit != 0; bit >>= 1) {
      const int n = leading(needed, [&](Key key) { return key >= (last | bit); });
      if (enough(block_sum(measure(n)))) last |= bit, count = n;
      else needed = n;
    }
    return last;
  }
};

// Draws among the top_k best keys of all threads' lists without merging them.
DEVICE Key draw_from_lists(SortedList list, Key best, int top_k, const Draw& draw) {
  list.count = list.leading(0, [](Key key) { return key != kNoKey; });
  const float scale = list.count > 0 ? weight_of(list.keys[0], best, draw) : 0;
  const auto weight = [&](int n) { return n > 0 ? __fmul_rn(scale, list.running[n - 1]) : 0.0f; };
  if (block_sum(list.count) > top_k) list.keep_fewest([](int n) { return float(n); }, [&](float keys) { return keys >= top_k; });

  const float nucleus = draw.top_p * block_sum(weight(list.count));
  list.count = list.leading(0, [&](Key key) { return key == best || weight_of(key, best, draw) >= draw.min_p; });
  if (draw.top_p < 1) list.keep_fewest(weight, [&](float sum) { return sum > 0 && sum >= nucleus; });

  // Rounded down, so that the whole sum exceeds it.
  const float target = __fmul_rd(draw.uniform, block_sum(weight(list.count)));
  return list.keep_fewest(weight, [&](float sum) { return sum > target; });
}
