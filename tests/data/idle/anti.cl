kernel void k(global const float *x, global float *y, uint n)
{
    uint a = get_global_id(0), b = get_global_id(1);
    if (a + b < n) y[a * n + b] += 1;
}
