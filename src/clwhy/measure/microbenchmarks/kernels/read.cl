// Reads a buffer once. Each group takes LOADS streams, each RUN steps long, in which every
// work-item reads next to its neighbours. A GPU makes one step; a CPU makes thousands.

#define LOAD(k) sum += data[at + k * RUN * GROUP];

kernel void NAME(global const T *restrict data, global uint *restrict out, uint watched)
{
    size_t at = get_group_id(0) * (LOADS * RUN * GROUP) + get_local_id(0);
    T sum = 0;
    for (uint left = RUN; left > 0; left--, at += GROUP) {
        EACH(LOADS, LOAD)
    }
    uint total = SUM(WIDTH, sum);
    KEEP_IF_WATCHED(total)
}

#undef LOAD
