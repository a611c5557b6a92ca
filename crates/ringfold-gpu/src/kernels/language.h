// What CUDA C++ and OpenCL C spell differently.
//
// A launch is a table of jobs, each `stride` words long. Its second dimension counts jobs, and its first the blocks of
// THREADS threads that share one.

#ifdef __OPENCL_VERSION__
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#pragma OPENCL FP_CONTRACT OFF
typedef uint u32;
typedef ulong u64;
typedef long i64;
#define GLOBAL __global
#define SHARED __local
#define INLINE static inline __attribute__((always_inline))
#define ENTRY __kernel __attribute__((reqd_work_group_size(THREADS, 1, 1)))
#define THREAD ((u32)get_local_id(0))
#define BLOCK ((u32)get_group_id(0))
#define JOB_NUMBER ((u32)get_group_id(1))
#define BARRIER() barrier(CLK_LOCAL_MEM_FENCE)
#define READ(pointer) (*(pointer))
INLINE u32 reversed(u32 x) {
    x = (x & 0x55555555u) << 1 | (x >> 1 & 0x55555555u);
    x = (x & 0x33333333u) << 2 | (x >> 2 & 0x33333333u);
    x = (x & 0x0f0f0f0fu) << 4 | (x >> 4 & 0x0f0f0f0fu);
    x = (x & 0x00ff00ffu) << 8 | (x >> 8 & 0x00ff00ffu);
    return x << 16 | x >> 16;
}
#else
typedef unsigned int u32;
typedef unsigned long long u64;
typedef long long i64;
#define GLOBAL
#define SHARED __shared__
#define INLINE static __device__ __forceinline__
#define ENTRY extern "C" __global__ __launch_bounds__(THREADS)
#define THREAD threadIdx.x
#define BLOCK blockIdx.x
#define JOB_NUMBER blockIdx.y
#define BARRIER() __syncthreads()
// Only for memory that the kernel does not write.
#define READ(pointer) __ldg(pointer)
#define as_double __longlong_as_double
#define mul_hi __umul64hi
#define reversed __brev
#endif

typedef GLOBAL const u64* Job;
#define KERNEL ENTRY void NAME(Job table, u32 start, u32 stride)
#define THIS_JOB (table + start + JOB_NUMBER * stride)
#define WORD(job, position) READ((job) + (position))
#define UNROLLED _Pragma("unroll")
