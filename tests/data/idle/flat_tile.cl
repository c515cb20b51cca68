kernel void k(global const float *x, global float *y, int r, int c)
{
    local float t[16][16];
    int a = get_local_id(0) & 15, b = get_local_id(0) >> 4, m = get_group_id(0);
    bool in = a < c && b < r;
    if (in) t[b][a] = x[(m * r + b) * c + a];
    for (int s = 0; s < r; s++) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (in && b > s) t[b][a] -= t[s][a];
    }
    if (in) y[(m * r + b) * c + a] = t[b][a];
}
