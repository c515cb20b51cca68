// Reads a small table again and again. In local memory, neighbours read neighbouring elements.
// In constant memory, they all read the same one. The start moves under a mask that the
// compiler does not know, so no load can be hoisted.

#define LOAD(k) sum += row[k * SPAN];

kernel void NAME(SOURCE T *source, global uint *out, uint mask, int rounds)
{
#if IN_LOCAL
    local T table[SPAN * LOADS];
    for (uint i = get_local_id(0); i < SPAN * LOADS; i += get_local_size(0))
        table[i] = source[i];
    barrier(CLK_LOCAL_MEM_FENCE);
    uint at = get_local_id(0);
#else
    constant T *table = source;
    uint at = 0;
#endif
    T sum = 0;
    for (int left = rounds; left > 0; left--) {
        SPACE T *row = table + (at++ & mask);
        EACH(LOADS, LOAD)
    }
    out[get_global_id(0)] = SUM(WIDTH, sum);
}

#undef LOAD
