// Goes before every kernel here. `#pragma unroll` is not OpenCL C 1.2, so macros repeat code.

#if defined(cl_khr_fp64)
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#elif defined(cl_amd_fp64)
#pragma OPENCL EXTENSION cl_amd_fp64 : enable
#endif

#define PASTE(a, b) a##b
#define JOIN(a, b) PASTE(a, b)

// TIMES(n, code) repeats code; n is a power of two.
#define TIMES(n, code) JOIN(TIMES_, n)(code)
#define TIMES_1(code) code
#define TIMES_2(code) code code
#define TIMES_4(code) TIMES_2(code code)
#define TIMES_8(code) TIMES_4(code code)
#define TIMES_16(code) TIMES_8(code code)
#define TIMES_32(code) TIMES_16(code code)
#define TIMES_64(code) TIMES_32(code code)
#define TIMES_128(code) TIMES_64(code code)
#define TIMES_256(code) TIMES_128(code code)
#define TIMES_512(code) TIMES_256(code code)
#define TIMES_1024(code) TIMES_512(code code)
#define TIMES_2048(code) TIMES_1024(code code)
#define TIMES_4096(code) TIMES_2048(code code)

// EACH(n, f) is f(0) f(1) ... f(n - 1).
#define EACH(n, f) JOIN(EACH_, n)(f)
#define EACH_1(f) f(0)
#define EACH_2(f) EACH_1(f) f(1)
#define EACH_3(f) EACH_2(f) f(2)
#define EACH_4(f) EACH_3(f) f(3)
#define EACH_6(f) EACH_4(f) f(4) f(5)
#define EACH_8(f) EACH_6(f) f(6) f(7)
#define EACH_12(f) EACH_8(f) f(8) f(9) f(10) f(11)
#define EACH_16(f) EACH_12(f) f(12) f(13) f(14) f(15)

// SUM(n, v) adds up the n lanes of v.
#define SUM(n, v) JOIN(SUM_, n)(v)
#define SUM_1(v) (v)
#define SUM_2(v) ((v).s0 + (v).s1)
#define SUM_4(v) (SUM_2((v).lo) + SUM_2((v).hi))
#define SUM_8(v) (SUM_4((v).lo) + SUM_4((v).hi))
#define SUM_16(v) (SUM_8((v).lo) + SUM_8((v).hi))

// LANES(n) is the vector 0, 1, ... n - 1.
#define LANES(n) JOIN(LANES_, n)
#define LANES_1 0u
#define LANES_2 (uint2)(0, 1)
#define LANES_4 (uint4)(0, 1, 2, 3)
#define LANES_8 (uint8)(0, 1, 2, 3, 4, 5, 6, 7)
#define LANES_16 (uint16)(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15)

// The word stored at an index. Memory compresses zeros and ramps, and then seems faster than it is.
#define NOISE(index) ((index) * 0x9E3779B1u ^ (index) * 0x9E3779B1u >> 15)

// Stores would take bandwidth from a reading kernel, so only the watched group's sums are kept.
// The rare store of a 1 stops the compiler from leaving out the loads of all other groups.
#define KEEP_IF_WATCHED(total)                    \
    if (get_group_id(0) == watched || total == 1) \
        out[(get_group_id(0) == watched ? 0 : GROUP) + get_local_id(0)] = total;
