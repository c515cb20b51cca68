/* Stand-ins for OpenCL's builtins, so that a kernel compiles for AMD without AMD's libraries.
   The result is only read for its register count, never run. Precise math functions stand in by
   the hardware's approximate instructions, and conversions ignore rounding and saturation. */

#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#define FN __attribute__((overloadable, always_inline))

#define VECTORS(F, ...) \
    F(2, __VA_ARGS__) F(3, __VA_ARGS__) F(4, __VA_ARGS__) F(8, __VA_ARGS__) F(16, __VA_ARGS__)
#define WIDTHS(F, ...) F(, __VA_ARGS__) VECTORS(F, __VA_ARGS__)
#define FLOATS(EACH, F) EACH(F, half) EACH(F, float) EACH(F, double)
#define INTEGERS(EACH, F) \
    EACH(F, char) EACH(F, uchar) EACH(F, short) EACH(F, ushort) \
    EACH(F, int) EACH(F, uint) EACH(F, long) EACH(F, ulong)

/* Work-items. The offsets are those of the hidden arguments of code object version 5. */
#define PICK(d, name) (d == 0 ? name##_x() : d == 1 ? name##_y() : name##_z())
#define HIDDEN(T, offset) ((constant T *)((constant char *)__builtin_amdgcn_implicitarg_ptr() + offset))
FN size_t get_local_id(uint d) { return PICK(d, __builtin_amdgcn_workitem_id); }
FN size_t get_group_id(uint d) { return PICK(d, __builtin_amdgcn_workgroup_id); }
FN size_t get_local_size(uint d) { return HIDDEN(ushort, 12)[d]; }
FN size_t get_num_groups(uint d) { return HIDDEN(uint, 0)[d]; }
FN size_t get_global_offset(uint d) { return HIDDEN(ulong, 40)[d]; }
FN uint get_work_dim(void) { return *HIDDEN(ushort, 64); }
FN size_t get_global_size(uint d) { return (uint)(get_num_groups(d) * get_local_size(d)); }
FN size_t get_global_id(uint d)
{
    return (uint)(get_group_id(d) * get_local_size(d) + get_local_id(d)) + get_global_offset(d);
}

FN void mem_fence(cl_mem_fence_flags flags) { __builtin_amdgcn_fence(__ATOMIC_ACQ_REL, "workgroup"); }
FN void read_mem_fence(cl_mem_fence_flags flags) { mem_fence(flags); }
FN void write_mem_fence(cl_mem_fence_flags flags) { mem_fence(flags); }
FN void barrier(cl_mem_fence_flags flags)
{
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
    __builtin_amdgcn_s_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

/* Any number. */
#define ORDERED(N, T) \
    FN T##N min(T##N a, T##N b) { return __builtin_elementwise_min(a, b); } \
    FN T##N max(T##N a, T##N b) { return __builtin_elementwise_max(a, b); } \
    FN T##N clamp(T##N x, T##N low, T##N high) { return min(max(x, low), high); }
#define ORDERED_BY_SCALAR(N, T) \
    FN T##N min(T##N a, T b) { return min(a, (T##N)b); } \
    FN T##N max(T##N a, T b) { return max(a, (T##N)b); } \
    FN T##N clamp(T##N x, T low, T high) { return clamp(x, (T##N)low, (T##N)high); }
FLOATS(WIDTHS, ORDERED) FLOATS(VECTORS, ORDERED_BY_SCALAR)
INTEGERS(WIDTHS, ORDERED) INTEGERS(VECTORS, ORDERED_BY_SCALAR)

#define LOAD(N, T, SPACE) \
    FN T##N vload##N(size_t at, const SPACE T *p) \
    { T##N r; for (int i = 0; i < N; i++) r[i] = p[at * N + i]; return r; }
#define STORE(N, T, SPACE) \
    FN void vstore##N(T##N v, size_t at, SPACE T *p) { for (int i = 0; i < N; i++) p[at * N + i] = v[i]; }
#define MEMORY(N, T) \
    LOAD(N, T, global) LOAD(N, T, local) LOAD(N, T, constant) LOAD(N, T, private) \
    STORE(N, T, global) STORE(N, T, local) STORE(N, T, private)
FLOATS(VECTORS, MEMORY) INTEGERS(VECTORS, MEMORY)

#define CONVERT(N, TO, FROM, SUFFIX) \
    FN TO##N convert_##TO##N##SUFFIX(FROM##N x) { return __builtin_convertvector(x, TO##N); }
#define CONVERT_ALL(TO, FROM, SUFFIX) \
    FN TO convert_##TO##SUFFIX(FROM x) { return (TO)x; } \
    CONVERT(2, TO, FROM, SUFFIX) CONVERT(3, TO, FROM, SUFFIX) CONVERT(4, TO, FROM, SUFFIX) \
    CONVERT(8, TO, FROM, SUFFIX) CONVERT(16, TO, FROM, SUFFIX)
#define CONVERT_FROM(UNUSED, T) \
    CONVERT_ALL(uchar, T, ) CONVERT_ALL(short, T, ) CONVERT_ALL(ushort, T, ) CONVERT_ALL(int, T, ) \
    CONVERT_ALL(uint, T, ) CONVERT_ALL(float, T, ) CONVERT_ALL(double, T, ) \
    CONVERT_ALL(uchar, T, _sat) CONVERT_ALL(uchar, T, _sat_rte) CONVERT_ALL(int, T, _rte)
FLOATS(CONVERT_FROM, ) INTEGERS(CONVERT_FROM, )

#define SELECT(N, T, MASK) \
    FN T##N select(T##N a, T##N b, MASK##N c) { return c ? b : a; } \
    FN T##N select(T##N a, T##N b, u##MASK##N c) { return c ? b : a; }
WIDTHS(SELECT, float, int) WIDTHS(SELECT, int, int) WIDTHS(SELECT, uint, int)
WIDTHS(SELECT, double, long) WIDTHS(SELECT, long, long) WIDTHS(SELECT, ulong, long)

/* Floating point. */
#define EXACT(T, NAME, BUILTIN) FN T NAME(T x) { return __builtin_elementwise_##BUILTIN(x); }
#define ARITHMETIC(N, T) \
    EXACT(T##N, fabs, abs) EXACT(T##N, floor, floor) EXACT(T##N, ceil, ceil) \
    EXACT(T##N, trunc, trunc) EXACT(T##N, rint, rint) EXACT(T##N, round, round) \
    EXACT(T##N, sqrt, sqrt) \
    FN T##N rsqrt(T##N x) { return 1 / sqrt(x); } \
    FN T##N fmin(T##N a, T##N b) { return min(a, b); } \
    FN T##N fmax(T##N a, T##N b) { return max(a, b); } \
    FN T##N fma(T##N a, T##N b, T##N c) { return __builtin_elementwise_fma(a, b, c); } \
    FN T##N mad(T##N a, T##N b, T##N c) { return a * b + c; } \
    FN T##N mix(T##N a, T##N b, T##N t) { return a + (b - a) * t; } \
    FN T##N fmod(T##N a, T##N b) { return a - b * trunc(a / b); } \
    FN T##N hypot(T##N a, T##N b) { return sqrt(a * a + b * b); } \
    FN T##N copysign(T##N a, T##N b) { return __builtin_elementwise_copysign(a, b); }
FLOATS(WIDTHS, ARITHMETIC)

/* Doubles have no such instructions, and no fair stand-in. */
#define APPROXIMATE(T, PREFIX) \
    EXACT(T, PREFIX##sin, sin) EXACT(T, PREFIX##cos, cos) EXACT(T, PREFIX##exp, exp) \
    EXACT(T, PREFIX##exp2, exp2) EXACT(T, PREFIX##exp10, exp10) EXACT(T, PREFIX##log, log) \
    EXACT(T, PREFIX##log2, log2) EXACT(T, PREFIX##log10, log10) \
    FN T PREFIX##tan(T x) { return sin(x) / cos(x); } \
    FN T PREFIX##powr(T x, T y) { return exp2(y * log2(x)); }
#define FAST(T, PREFIX) \
    APPROXIMATE(T, PREFIX) EXACT(T, PREFIX##sqrt, sqrt) \
    FN T PREFIX##rsqrt(T x) { return rsqrt(x); } \
    FN T PREFIX##recip(T x) { return 1 / x; } \
    FN T PREFIX##divide(T a, T b) { return a / b; }
#define MATH(N, T) \
    APPROXIMATE(T##N, ) FAST(T##N, native_) FAST(T##N, half_) \
    FN T##N pow(T##N x, T##N y) { return powr(x, y); } \
    FN T##N tanh(T##N x) { return 1 - 2 / (exp(2 * x) + 1); }
WIDTHS(MATH, float)

#define GEOMETRY(N, T) \
    FN T dot(T##N a, T##N b) { T r = 0; for (int i = 0; i < N; i++) r += a[i] * b[i]; return r; } \
    FN T length(T##N a) { return sqrt(dot(a, a)); } \
    FN T distance(T##N a, T##N b) { return length(a - b); } \
    FN T##N normalize(T##N a) { return a * rsqrt(dot(a, a)); }
#define GEOMETRIES(T) \
    GEOMETRY(2, T) GEOMETRY(3, T) GEOMETRY(4, T) \
    FN T##3 cross(T##3 a, T##3 b) { return a.yzx * b.zxy - a.zxy * b.yzx; } \
    FN T##4 cross(T##4 a, T##4 b) { return (T##4)(cross(a.xyz, b.xyz), 0); } \
    FN int isnan(T x) { return __builtin_isnan(x); } \
    FN int isinf(T x) { return __builtin_isinf(x); } \
    FN int isfinite(T x) { return __builtin_isfinite(x); }
GEOMETRIES(float) GEOMETRIES(double)

/* Integers. */
#define BITS(N, T) \
    FN T##N popcount(T##N x) { return __builtin_elementwise_popcount(x); } \
    FN T##N rotate(T##N x, T##N n) { return x << n | x >> ((T)(8 * sizeof(T)) - n); } \
    FN T##N bitselect(T##N a, T##N b, T##N c) { return (a & ~c) | (b & c); }
INTEGERS(WIDTHS, BITS)
#define WORDS(N, T) \
    FN T##N mul24(T##N a, T##N b) { return (a << 8 >> 8) * (b << 8 >> 8); } \
    FN T##N mad24(T##N a, T##N b, T##N c) { return mul24(a, b) + c; } \
    FN uint##N abs(T##N x) { return __builtin_astype(max(x, -x), uint##N); }
WIDTHS(WORDS, int) WIDTHS(WORDS, uint)
FN int clz(int x) { return __builtin_clzg((uint)x, 32); }
FN uint clz(uint x) { return __builtin_clzg(x, 32); }
FN int mul_hi(int a, int b) { return (long)a * b >> 32; }
FN uint mul_hi(uint a, uint b) { return (ulong)a * b >> 32; }

#define UPDATE(P, T, SPACE, OP) \
    FN T P##OP(volatile SPACE T *p, T v) { return __atomic_fetch_##OP(p, v, __ATOMIC_RELAXED); }
#define ATOMICS(P, T, SPACE) \
    UPDATE(P, T, SPACE, add) UPDATE(P, T, SPACE, sub) UPDATE(P, T, SPACE, min) \
    UPDATE(P, T, SPACE, max) UPDATE(P, T, SPACE, and) UPDATE(P, T, SPACE, or) \
    UPDATE(P, T, SPACE, xor) \
    FN T P##inc(volatile SPACE T *p) { return P##add(p, (T)1); } \
    FN T P##dec(volatile SPACE T *p) { return P##sub(p, (T)1); } \
    FN T P##xchg(volatile SPACE T *p, T v) { return __atomic_exchange_n(p, v, __ATOMIC_RELAXED); } \
    FN T P##cmpxchg(volatile SPACE T *p, T old, T v) { return __sync_val_compare_and_swap(p, old, v); }
#define ATOMICS_OF(P, T) ATOMICS(P, T, global) ATOMICS(P, T, local)
ATOMICS_OF(atomic_, int) ATOMICS_OF(atomic_, uint)
ATOMICS_OF(atom_, int) ATOMICS_OF(atom_, uint) ATOMICS_OF(atom_, long) ATOMICS_OF(atom_, ulong)
