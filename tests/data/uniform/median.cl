#define MAX_WINDOW 16
#define SORT(a, b) { float lo = fmin(a, b); b = fmax(a, b); a = lo; }

void sort(float *v, int count)
{
    for (int pass = 0; pass < count; pass++)
        for (int j = 0; j + 1 < count - pass; j++)
            SORT(v[j], v[j + 1])
}

kernel void k(global const float *src, global float *out, int n, int window, int wraps, float gamma)
{
    local float tile[2][64];  // the second row is the result
    local float top;
    int i = get_global_id(0), me = get_local_id(0);
    tile[0][me] = src[i];
    if (me == 0)
        top = src[0];
    barrier(CLK_LOCAL_MEM_FENCE);
    float v[MAX_WINDOW];
    for (int j = 0; j < window; j++)
        v[j] = tile[0][wraps ? (me + j) % get_local_size(0) : min(me + j, (int)get_local_size(0) - 1)];
    sort(v, window);
    out[i] = pow(v[window / 2], gamma) + top;
}
