float mirrored(local float *s, int at, int n) {
    barrier(CLK_LOCAL_MEM_FENCE);
    return at < n ? s[n - 1 - at] : 0;
}
__attribute__((reqd_work_group_size(64, 1, 1)))
kernel void k(global const float *x, global float *y, int n, int count, local float *s)
{
    local float total;
    const int e = get_group_id(0), t = get_local_id(0);
    if (e >= count) return;
    for (int i = t; i < n; i += get_local_size(0)) s[i] = x[e * n + i];
    float v = mirrored(s, t, n);
    if (t == 0) { total = 0; for (int i = 0; i < n; i++) total += s[i]; }
    barrier(CLK_LOCAL_MEM_FENCE);
    if (t < n) y[get_global_id(0)] = v / total;
}
