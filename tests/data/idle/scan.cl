kernel void k(global const float *x, global float *y, int n)
{
    local float s[128];
    const int t = get_local_id(0), base = get_group_id(0) * n;
    s[t] = t < n ? x[base + t] : 0;
    for (int d = 1; d < get_local_size(0); d <<= 1) {
        barrier(CLK_LOCAL_MEM_FENCE);
        float v = t >= d ? s[t - d] : 0;
        barrier(CLK_LOCAL_MEM_FENCE);
        s[t] += v;
    }
    if (t < n) y[base + t] = s[t];
}
