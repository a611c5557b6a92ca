// What a kernel uses of CUDA C++, for the processor. The threads of a block are coroutines that yield at a barrier.

#include <ucontext.h>

#define __device__
#define __global__
#define __forceinline__ inline
#define __launch_bounds__(threads)
#define __shared__ static
#define __ldg(pointer) (*(pointer))
#define fma __builtin_fma
#define rint __builtin_rint

static struct { unsigned x, y; } threadIdx, blockIdx;
static ucontext_t scheduler, coroutines[1024];

static void __syncthreads() { swapcontext(&coroutines[threadIdx.x], &scheduler); }
static unsigned min(unsigned a, unsigned b) { return a < b ? a : b; }
static double __longlong_as_double(long long word) { return __builtin_bit_cast(double, word); }
static unsigned long long __umul64hi(unsigned long long a, unsigned long long b) { return (unsigned __int128)a * b >> 64; }
static unsigned __brev(unsigned x) {
    unsigned turned = 0;
    for (int bit = 0; bit < 32; bit++) turned |= (x >> bit & 1) << (31 - bit);
    return turned;
}
