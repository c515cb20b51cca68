#define MAX_TAPS 33

kernel void k(global const float *src, global float *out, int n, int radius, float sigma)
{
    int i = get_group_id(0) * get_local_size(0) + get_local_id(0);
    if (i < radius || i >= n - radius)
        return;

    float weights[MAX_TAPS];
    float norm = 0;
    for (int t = 0; t <= 2 * radius; t++) {
        float d = (t - radius) / sigma;
        weights[t] = exp(-0.5f * d * d);
        norm += weights[t];
    }
    for (int t = 0; t <= 2 * radius; t++)
        weights[t] /= norm;

    float acc = 0;
    for (int t = 0; t <= 2 * radius; t++)
        acc += weights[t] * src[i + t - radius];
    out[i] = acc;
}
