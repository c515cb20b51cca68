kernel void k(global const float *x, global float *y, int n)
{
    int i = get_global_id(0), j = get_global_id(1);
    int si = clamp(i, 2, n - 3), sj = min(max(j, 2), n - 3);
    if (si == i && sj == j) return;
    y[j * n + i] += y[sj * n + si];
}
