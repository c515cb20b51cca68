kernel void k(global const float *x, global float *y, int n)
{
    int j = get_global_id(0), i = get_global_id(1);
    if (j >= n || j <= i) return;
    y[i * n + j] += x[i] * x[j];
}
