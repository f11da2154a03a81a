/* What protocol.h needs, on a GPU of compute capability 7.0 or later. This has never run on one. */
#include "layout.h"

#define DEVICE static __device__ __forceinline__
#define UNROLLED _Pragma("unroll")

struct worker {
    uint32_t lane, thread, threads;
};

DEVICE bool all_agree(const worker *, bool vote)
{
    return __syncthreads_and(vote);
}

DEVICE uint64_t load_acquire(const uint64_t *flag)
{
    uint64_t value;
    asm volatile("ld.acquire.sys.u64 %0, [%1];" : "=l"(value) : "l"(flag) : "memory");
    return value;
}

DEVICE void store_release(uint64_t *flag, uint64_t value)
{
    asm volatile("st.release.sys.u64 [%0], %1;" : : "l"(flag), "l"(value) : "memory");
}

DEVICE uint32_t load_word(const uint32_t *word)
{
    uint32_t value;
    asm volatile("ld.relaxed.sys.u32 %0, [%1];" : "=r"(value) : "l"(word) : "memory");
    return value;
}

DEVICE void store_word(uint32_t *word, uint32_t value)
{
    asm volatile("st.relaxed.sys.u32 [%0], %1;" : : "l"(word), "r"(value) : "memory");
}

DEVICE bool try_take(uint32_t *lock)
{
    uint32_t before;
    asm volatile("atom.acquire.gpu.exch.b32 %0, [%1], 1;" : "=r"(before) : "l"(lock) : "memory");
    return before == 0;
}

DEVICE void give_back(uint32_t *lock)
{
    asm volatile("st.release.gpu.u32 [%0], 0;" : : "l"(lock) : "memory");
}

DEVICE uint64_t nanoseconds()
{
    uint64_t now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    return now;
}

DEVICE void relax()
{
    __nanosleep(200);
}

DEVICE float float_of_bits(uint32_t bits)
{
    return __uint_as_float(bits);
}

DEVICE uint32_t bits_of_float(float value)
{
    return __float_as_uint(value);
}

DEVICE float float_of_f16(uint16_t half)
{
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(half));
    return value;
}

DEVICE uint16_t f16_of_float(float value)
{
    uint16_t half;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half) : "f"(value));
    return half;
}

#include "protocol.h"

/* One kernel for all types, so that none is loaded lazily while another waits for a peer. */
extern "C" __global__ void __launch_bounds__(LANE_THREADS)
    hocket_allreduce_kernel(const __grid_constant__ kernel_call call)
{
    worker me = {blockIdx.x, threadIdx.x, LANE_THREADS};
    run_allreduce(&call, &me);
}
