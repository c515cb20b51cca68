kernel void k(global const float *src, global float *out, int n, int reach, float sigma)
{
    int i = get_global_id(0);
    float acc = 0;
    for (int j = i - reach; j <= i + reach; j++)
        if (j >= 0 && j < n)
            acc += src[j] * pow(1.0f + abs(j - i), -sigma);
    int r = (int)ceil(3 * sigma);
    for (int t = -r; t <= r; t++)
        acc += src[clamp(i + t, 0, n - 1)] * exp(-t * t / (2 * sigma * sigma));
    out[i] = acc;
}
