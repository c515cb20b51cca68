kernel void k(global const float *x, global float *y, int n, int colour)
{
    int i = get_global_id(0), j = get_global_id(1);
    if (i < 1 || j < 1 || i >= n - 1 || j >= n - 1 || (i + j) % 2 != colour) return;
    y[j * n + i] += y[j * n + i - 1];
}
