// Links nodes, one to a cache line, into a ring in the order given.

kernel void NAME(global uint *nodes, global const uint *order, uint count)
{
    for (uint i = get_global_id(0); i < count; i += get_global_size(0))
        nodes[order[i]] = order[i + 1 == count ? 0 : i + 1];
}
