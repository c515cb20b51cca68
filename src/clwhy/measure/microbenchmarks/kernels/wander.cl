// Each group reads `tiles` tiles, round and round the first `all_tiles`. It starts at a place and
// moves at a pace of its own, so that it finds another's data in a cache only by chance.

#define LOAD(k) sum += tile[k * GROUP];

kernel void NAME(global const T *restrict data, global uint *restrict out, uint watched,
                 uint tiles, uint all_tiles, uint leap)
{
    uint group = get_group_id(0);
    uint at = group * max(all_tiles / (uint)get_num_groups(0), 1u) % all_tiles;
    uint pace = (1 + leap * group) % all_tiles;
    T sum = 0;
    for (uint left = tiles; left > 0; left--) {
        global const T *tile = data + (size_t)at * (GROUP * LOADS) + get_local_id(0);
        EACH(LOADS, LOAD)
        at += pace;
        at -= at >= all_tiles ? all_tiles : 0;
    }
    uint total = SUM(WIDTH, sum);
    KEEP_IF_WATCHED(total)
}

#undef LOAD
