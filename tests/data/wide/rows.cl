// Kernels in which a work-item walks a row of its own, or takes a record.

// indexed: global=64 local=32 air=4096 weights=64 out=64 n=64 staged=1
#define LEVELS 64
__kernel void k(__global const float *air, __global const float *weights, __global float *out, int n)
{
    __local float weight[LEVELS];
    const int lid = get_local_id(0), col = get_global_id(0);
    weight[lid] = weights[lid];
    weight[lid + 32] = weights[lid + 32];
    barrier(CLK_LOCAL_MEM_FENCE);
    if (col >= n)
        return;

    float sum = 0.0f;
    for (int l = 0; l < LEVELS; l++)
        sum = fmax(sum, weight[l] * air[col * LEVELS + l]);
    out[col] = sum;
}

// walking: global=64 local=32 data=8192 out=64 length=100 pitch=128
kernel void k(global const uchar *data, global uint *out, int length, int pitch)
{
    global const uchar *p = data + get_global_id(0) * pitch, *end = p + length;
    uint hash = 5381;
    while (p != end) {
        hash = hash * 33 + *p++;
    }
    out[get_global_id(0)] = hash;
}

// counting: global=64 local=32 in=8192 out=8192 chunk=128 staged=1
kernel void k(global const int *in, global int *out, uint chunk)
{
    size_t first = get_global_id(0) * chunk;
    global const int *from = in + first;
    global int *to = out + first;
    int total = 0;
    uint n = chunk;
    while (n--) {
        total += *from++ & 255;
        *to++ = total;
    }
}

// helper: global=64 local=32 a=4096 b=4096 out=64 dims=64
int distance2(global const short *a, global const short *b, int dims)
{
    int sum = 0;
    for (int d = 0; d < dims; ++d) {
        int gap = (a[d] - b[d]) & 63;
        sum += gap * gap;
    }
    return sum;
}

kernel void k(global const short *a, global const short *b, global int *out, int dims)
{
    int i = get_global_id(0);
    out[i] = distance2(a + i * dims, b + i * dims, dims);
}

// filtered: global=64 local=32 samples=4096 n=64 frames=64 staged=1
kernel void k(global float *samples, int n, int frames)
{
    int voice = get_global_id(0);
    if (voice < n) {
        float last = 0;
        int t, start = voice * frames;
        #pragma unroll 4
        for (t = start; t < start + frames; t++) {
            if (samples[t] < 0.2f) continue;
            last = samples[t] = 0.5f * last + 0.5f * samples[t];
        }
    }
}

// backwards: global=64 local=32 c=6144 out=64
kernel void k(global const int *c, global int *out)
{
    global const int *row = c + 96 * get_global_id(0);
    int value = 0;
    for (int r = 0; r < 3; r++)
        for (int e = 31; e >= 0; e--)
            value = value >> 1 ^ row[r * 32 + e];
    out[get_global_id(0)] = value;
}

// pairs: global=64 local=32 iq=8192 out=64 count=40
kernel void k(global const short *iq, global int *out, int count)
{
    const int base = get_global_id(0) * 128;
    int power = 0;
    for (int s = 0; s <= 2 * count; s += 2)
        power ^= iq[base + s] * iq[base + s + 1];
    out[get_global_id(0)] = power;
}

// steps: global=64 local=32 trace=4096 out=64
kernel void k(global const int *trace, global int *out)
{
    int t = get_global_id(0), rough = 0;
    for (uint s = 1; s < 64; s++)
        rough ^= trace[t * 64 + s] >> 1 ^ trace[t * 64 + s - 1];
    out[t] = rough;
}
