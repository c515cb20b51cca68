// CHAINS independent chains of dependent operations on the type T, DEPTH steps to a round.
// The operands arrive at run time, so that the compiler cannot work out the result.

#define SEED(k) (seeds + (get_global_id(0) + k) % SEEDS)
#if SCALARS
// The scalar is read by a volatile load, or the compiler would see that it equals a lane.
#define START(k) T x##k = *SEED(k); RESULT y##k = *(volatile global const RESULT *)SEED(k);
#define ADVANCE(k) STEP(x##k); y##k = y##k * first + second;
#define COLLECT(k) sum += x##k; sum.s0 += y##k;
#else
#define START(k) T x##k = *SEED(k);
#define ADVANCE(k) STEP(x##k);
#define COLLECT(k) sum += WIDEN(x##k);
#endif

kernel void NAME(global const T *seeds, global RESULT *out, OPERAND first, OPERAND second,
                 int rounds)
{
    const T a = SPREAD(first), b = SPREAD(second);
    EACH(CHAINS, START)
    for (int left = rounds; left > 0; left--) {
        TIMES(DEPTH, EACH(CHAINS, ADVANCE))
    }
    WIDE sum = 0;
    EACH(CHAINS, COLLECT)
    out[get_global_id(0)] = SUM(RESULT_LANES, sum);
}

#undef SEED
#undef START
#undef ADVANCE
#undef COLLECT
