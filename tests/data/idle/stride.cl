kernel void k(global const float *x, global float *y, int n, int s)
{
    size_t i = get_global_id(0);
    if (i % (2 * s) != 0 || i + s >= n) return;
    y[i] += y[i + s];
}
