// The instructions of sm_90a: warpgroup products, bulk copies and their barriers.
// Other targets get empty kernels in place of those that use them.
#pragma once

#include "device.cuh"

#ifdef __CUDA_ARCH_FEAT_SM90_ALL

// The swizzle repeats every 1,024 bytes of the address.
DEVICE uint32_t swizzle_aligned(const void* p) { return (shared_address(p) + 1023) & ~1023u; }

// Describes rows of 128 bytes whose 16-byte vectors are swizzled by the row.
// slab_bytes matters to a transposed operand: it leads to the next 64 values of a row.
DEVICE uint64_t matrix_descriptor(uint32_t address, uint32_t slab_bytes = 16) {
  return uint64_t{1} << 62 | uint64_t{1024 / 16} << 32 | (slab_bytes / 16) << 16 | (address & 0x3FFFF) / 16;
}

#define SUMS_4(s, i) "+f"(s[i][0]), "+f"(s[i][1]), "+f"(s[i][2]), "+f"(s[i][3])
#define SUMS_32(s, i) \
  SUMS_4(s, i), SUMS_4(s, i + 1), SUMS_4(s, i + 2), SUMS_4(s, i + 3), SUMS_4(s, i + 4), SUMS_4(s, i + 5), SUMS_4(s, i + 6), SUMS_4(s, i + 7)
#define FIRST_32 \
  "%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15,%16,%17,%18,%19,%20,%21,%22,%23,%24,%25,%26,%27,%28,%29,%30,%31"
#define SECOND_32 \
  "%32,%33,%34,%35,%36,%37,%38,%39,%40,%41,%42,%43,%44,%45,%46,%47,%48,%49,%50,%51,%52,%53,%54,%55,%56,%57,%58,%59,%60,%61,%62,%63"

// sum[64x128] += a[64x16] * b[16x128]. Each warp holds 16 rows of a and of sum,
// laid out as for mma.sync.
template <bool kTransposed>
DEVICE void warpgroup_mma_128(float (*sum)[4], const uint32_t (&a)[4], uint64_t b) {
  asm volatile("wgmma.mma_async.sync.aligned.m64n128k16.f32.bf16.bf16 {" FIRST_32 "," SECOND_32 "}, {%64,%65,%66,%67}, %68, 1, 1, 1, %69;"
               : SUMS_32(sum, 0), SUMS_32(sum, 8)
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b), "n"(int(kTransposed)));
}

// sum[64x64] += a[64x16] * b[16x64], both in shared memory.
DEVICE void warpgroup_mma_64(float (*sum)[4], uint64_t a, uint64_t b) {
  asm volatile("wgmma.mma_async.sync.aligned.m64n64k16.f32.bf16.bf16 {" FIRST_32 "}, %32, %33, 1, 1, 1, 0, 0;"
               : SUMS_32(sum, 0)
               : "l"(a), "l"(b));
}

// Keeps the compiler from moving accesses to the values across this point.
template <int kSets>
DEVICE void pin(float (&values)[kSets][4]) {
#pragma unroll
  for (int i = 0; i < kSets; i++) asm volatile("" : SUMS_4(values, i)::"memory");
}

template <int kSets>
DEVICE void pin(uint32_t (&values)[kSets][4]) {
#pragma unroll
  for (int i = 0; i < 4 * kSets; i++) asm volatile("" : "+r"(values[i / 4][i % 4])::"memory");
}

// Issues warpgroup products, does other work meanwhile, and waits for them. The
// registers that they use must be pinned before, and their sums after.
template <class Issue, class Meanwhile>
DEVICE void run_warpgroup_products(Issue issue, Meanwhile meanwhile) {
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
  issue();
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
  meanwhile();
  asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
}

template <class Issue>
DEVICE void run_warpgroup_products(Issue issue) {
  run_warpgroup_products(issue, [] {});
}

// Makes this thread's writes to shared memory visible to the copy engine and to wgmma.
DEVICE void publish_shared() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

// L2 policies, as createpolicy encodes them.
constexpr uint64_t kEvictNormal = 0x1000000000000000, kEvictFirst = 0x12F0000000000000;

struct Barrier {
  uint64_t state;

  DEVICE void init(int arrivals) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(shared_address(this)), "r"(arrivals) : "memory");
  }

  DEVICE void arrive() { asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(shared_address(this)) : "memory"); }

  DEVICE void wait(int parity) {
    asm volatile(
        "{\n.reg .pred done;\nagain:\nmbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;\n@!done bra again;\n}" ::"r"(
            shared_address(this)),
        "r"(parity)
        : "memory");
  }

  // Arrives, and completes the phase once the bytes have been copied.
  DEVICE void copy_bulk(uint32_t to, const void* from, int bytes, uint64_t l2_policy) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(shared_address(this)), "r"(bytes) : "memory");
    asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint [%0], [%1], %2, [%3], %4;" ::"r"(to),
                 "l"(from), "r"(bytes), "r"(shared_address(this)), "l"(l2_policy)
                 : "memory");
  }
};

#endif
