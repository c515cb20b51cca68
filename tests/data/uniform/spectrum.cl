#define BINS 24

float window(int t) { return 0.54f - 0.46f * cos(2 * M_PI_F * t / (BINS - 1)); }

float tone(global const float *frame, float pitch)
{
    float sum = 0;
    for (int t = 0; t < BINS; t++)
        sum += frame[t] * window(t) * (1.5f + sin(pitch * t));
    return sum;
}

kernel void k(global const float *signal, global float *out, int n, float pitch)
{
    int i = get_global_id(0);
    if (i + BINS <= n)
        out[i] = tone(signal + i, pitch);
}
