kernel void k(global const float *x, global float *y, int n, int every, int first)
{
    int i = get_global_id(0);
    if (i < n && (i - first) % every == 0) y[i] += 1;
}
