kernel void k(global const float *x, global float *y, int n, int m, int d)
{
    int j = get_global_id(0) + 1, i = get_global_id(1) + 1;
    if (i > n || j > m || i + j != d) return;
    y[i * 65 + j] += y[(i - 1) * 65 + j] + 1;
}
