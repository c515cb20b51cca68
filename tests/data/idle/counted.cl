kernel void k(global const float *x, global float *y, global const int *count, int n)
{
    size_t i = get_global_id(0);
    if (i < n && i < count[1]) y[i] += 1;
}
