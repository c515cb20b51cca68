#define DIM 256
inline float norm2(__global const float *v, int n)
{
    float s = 0.0f;
    while (n--) { s += *v * *v; v++; }
    return sqrt(s);
}
inline float peak(__global const float *v, int n)
{
    float m = v[0];
    for (int i = 1; i < n; i++)
        if (v[i] > m) m = v[i];
    return m;
}
__kernel void k(__global const float *query, __global const float *scores, __global float *out, int n)
{
    size_t i = get_global_id(0);
    if (i < n)
        out[i] = scores[i] / norm2(query, DIM) + peak(query, DIM);
}
