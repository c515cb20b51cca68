// Each work-item adds to the counter in its slot: all to the same one, or each to its own.
// The counter is looked up, not worked out, or the compiler would merge a wave's additions.

kernel void NAME(global uint *counters, global const uint *slots, int rounds)
{
    uint slot = slots[get_global_id(0)];
#if IN_LOCAL
    local uint own[GROUP];
    own[get_local_id(0)] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int left = rounds; left > 0; left--)
        atomic_add(own + slot % GROUP, left);
    barrier(CLK_LOCAL_MEM_FENCE);
    counters[get_global_id(0)] = own[get_local_id(0)];
#else
    for (int left = rounds; left > 0; left--)
        atomic_add(counters + slot, left);
#endif
}
