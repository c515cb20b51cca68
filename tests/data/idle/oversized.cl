kernel void k(global const float *x, global float *y, int n)
{
    int i = get_global_id(0);
    while (i < n) { y[i] += 1; i += 4096; }
}
