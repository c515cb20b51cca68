// The last phase of a blocked Floyd-Warshall round, in place. The pivot's row and column are done.
#define B 32

kernel void k(global int *dist, int n, int pivot)
{
    if (get_group_id(0) == pivot || get_group_id(1) == pivot)
        return;
    local int to[B][B], from[B][B];
    const int x = get_local_id(0), y = get_local_id(1);
    const int i = get_global_id(1), j = get_global_id(0);

    to[y][x] = dist[i * n + pivot * B + x];
    from[y][x] = dist[(pivot * B + y) * n + j];
    int best = dist[i * n + j];
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int via = 0; via < B; via++) {
        int length = to[y][via] + from[via][x];
        if (length < best)
            best = length;
    }
    dist[i * n + j] = best;
}
