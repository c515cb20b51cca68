kernel void k(global const float *x, global float *y, int n)
{
    local float row[32];
    int t = get_local_id(0), first = get_group_id(0) * n;
    if (t < n) row[t] = y[first + t];
    barrier(CLK_LOCAL_MEM_FENCE);
    if (t == 0) y[first] += get_num_groups(0);
    else if (t < n) y[first + t] += row[t - 1];
}
