// Fills a buffer with noise, in the order of read.cl.

#define STORE(k) \
    data[at + k * RUN * GROUP] = NOISE((uint)(at + k * RUN * GROUP) * WIDTH + LANES(WIDTH));

kernel void NAME(global T *data)
{
    size_t at = get_group_id(0) * (LOADS * RUN * GROUP) + get_local_id(0);
    for (uint left = RUN; left > 0; left--, at += GROUP) {
        EACH(LOADS, STORE)
    }
}

#undef STORE
