// Follows the ring from where the last launch stopped. Each load waits for the one before.
// First the group reads `warm` nodes: the launch may have landed on a unit whose caches are cold.

kernel void NAME(global const uint *nodes, global uint *position, uint warm, uint spacing,
                 int rounds)
{
    uint sum = 0;
    for (uint i = get_local_id(0); i < warm; i += get_local_size(0))
        sum += nodes[i * spacing];
    position[1 + get_local_id(0)] = sum;
    barrier(CLK_GLOBAL_MEM_FENCE);

    if (get_local_id(0) == 0) {
        uint at = *position;
        for (int left = rounds; left > 0; left--) {
            TIMES(STEPS, at = nodes[at];)
        }
        *position = at;
    }
}
