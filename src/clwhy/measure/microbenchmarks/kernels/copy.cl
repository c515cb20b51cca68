// Copies the first half of a buffer to the second, in the order of read.cl.

#define LOAD(k) T value##k = data[at + k * RUN * GROUP];
#define STORE(k) target[at + k * RUN * GROUP] = value##k;

kernel void NAME(global T *data)
{
    global T *target = data + get_num_groups(0) * (LOADS * RUN * GROUP);
    size_t at = get_group_id(0) * (LOADS * RUN * GROUP) + get_local_id(0);
    for (uint left = RUN; left > 0; left--, at += GROUP) {
        EACH(LOADS, LOAD)
        EACH(LOADS, STORE)
    }
}

#undef LOAD
#undef STORE
