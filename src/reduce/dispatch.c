/* Finds the kernel sets that this CPU and its operating system can run. */
#include "reduce/sets.h"

#if defined(__x86_64__)

#include <cpuid.h>
#include <stdatomic.h>
#include <stdbool.h>

/* A CPU that runs one of these also runs those after it. */
static const hk_kernels *const sets[] = {&hk_kernels_avx512, &hk_kernels_avx2, &hk_kernels_portable};
enum { AVX512, AVX2, PORTABLE, NOT_PROBED };

/* Bits of XCR0: the registers that the operating system saves. */
enum { SAVES_YMM = 0x06, SAVES_ZMM = 0xe6 };

static bool has_all(unsigned bits, unsigned wanted)
{
    return (bits & wanted) == wanted;
}

static int probe(void)
{
    unsigned eax, ebx, ecx, edx, xcr0;
    if (!__get_cpuid(1, &eax, &ebx, &ecx, &edx) || !has_all(ecx, bit_OSXSAVE | bit_AVX | bit_F16C))
        return PORTABLE;
    __asm__ volatile("xgetbv" : "=a"(xcr0), "=d"(edx) : "c"(0));
    if (!__get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) || !has_all(ebx, bit_AVX2) ||
        !has_all(xcr0, SAVES_YMM))
        return PORTABLE;
    if (!has_all(ebx, bit_AVX512F | bit_AVX512BW | bit_AVX512DQ | bit_AVX512VL) || !has_all(xcr0, SAVES_ZMM))
        return AVX2;
    return AVX512;
}

static int fastest_usable(void)
{
    /* Kept, because CPUID traps in a virtual machine. Threads that race store the same value. */
    static atomic_int fastest = NOT_PROBED;
    if (fastest == NOT_PROBED)
        fastest = probe();
    return fastest;
}

#elif defined(__aarch64__)

static const hk_kernels *const sets[] = {&hk_kernels_neon, &hk_kernels_portable};

/* The aarch64 ABI requires NEON. */
static int fastest_usable(void)
{
    return 0;
}

#else
#error "hocket supports x86-64 and aarch64"
#endif

const hk_kernels *hk_kernels_available(int index)
{
    int first = fastest_usable();
    int count = (int)(sizeof sets / sizeof sets[0]) - first;
    return index >= 0 && index < count ? sets[first + index] : NULL;
}
