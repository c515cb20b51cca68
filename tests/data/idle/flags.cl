kernel void k(global const float *x, global float *y, int n)
{
    int i = get_global_id(0);
    if (i >= n || x[i] > 0.1f) return;
    for (int j = 0; j < 3; j++) y[i] += x[i + j];
}
