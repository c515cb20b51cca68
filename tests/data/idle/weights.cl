float damping(int c, int n, int layer)
{
    if (c < layer) return 0.1f * (layer - c);
    if (c >= n - layer) return 0.1f * (c - n + layer + 1);
    return 0.0f;
}
kernel void k(global const float *x, global float *y, int n, int layer)
{
    int i = get_global_id(0), j = get_global_id(1);
    if (i >= n || j >= n) return;
    float sigma = damping(i, n, layer);
    sigma += damping(j, n, layer);
    if (sigma <= 0.0f) return;
    y[j * n + i] *= 1 - sigma;
}
