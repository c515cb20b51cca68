/* Originals, and changes to them that are right or wrong. Each wrong one agrees on its case. */
#define ID int i = get_global_id(0)
#define MAP(name, value) \
    kernel void name(global const float *x, global float *y, int n) { ID; if (i < n) y[i] = value; }

MAP(relu, x[i] > 0 ? x[i] : 0)
MAP(relu_doubled, x[i] > 0 ? (x[i] + x[i]) * 0.5f : 0)
MAP(no_negatives, x[i])
MAP(no_tiny, x[i] > 1e-20f ? x[i] : 0)
MAP(no_huge, x[i] > 1e20f && x[i] < INFINITY ? 0 : x[i] > 0 ? x[i] : 0)
MAP(no_nans, x[i] <= 0 ? 0 : x[i])
MAP(no_ones, x[i] > 0 && x[i] != 1 ? x[i] : 0)
MAP(adds, y[i] + (x[i] > 0 ? x[i] : 0))
MAP(no_offset, x[i - get_global_offset(0)] > 0 ? x[i - get_global_offset(0)] : 0)
MAP(own_group, x[get_group_id(0) * 64 + get_local_id(0) + get_global_offset(0)] > 0 ? x[i] : 0)

kernel void unguarded(global const float *x, global float *y, int n)
{
    ID;
    y[i] = x[i] > 0 ? x[i] : 0;
}

kernel void stores_early(global const float *x, global float *y, int n)
{
    ID;
    if (i < n) {
        y[i] = 0;
        y[i] = x[i] > 0 ? x[i] : 0;
    }
}

kernel void wide_load(global const float *x, global float *y, int n)
{
    ID;
    if (i < n) {
        float v = i == 0 && n >= 4 ? ((global const float4 *)x)->x : x[i];
        y[i] = v > 0 ? v : 0;
    }
}

kernel void steps_by_two(global const float *x, global float *y, int n)
{
    ID;
    float v = i < n ? x[i] : 0;
    for (volatile long k = 0; k != n; k += 2)
        v = v > 0 ? v : 0;
    if (i < n)
        y[i] = v;
}

#define STAGED(name, wait) \
    kernel void name(global const float *x, global float *y, int n) \
    { \
        local float staged[1024]; \
        int i = get_global_id(0), t = get_local_id(0); \
        staged[t] = i < n ? x[i] : 0; \
        wait; \
        if (i < n) \
            y[i] = staged[0] + staged[t]; \
    }
STAGED(fenced, barrier(CLK_LOCAL_MEM_FENCE))
STAGED(unfenced, )

/* In place, this one races. */
MAP(smooth, x[max(i - 1, 0)] + x[min(i + 1, n - 1)])
MAP(smooth_turned, x[min(i + 1, n - 1)] + x[max(i - 1, 0)])

/* With a NaN or a negative number, this one never ends. */
float halvings(float v)
{
    int count = 0;
    for (; !(v >= 0 && v < 0.01f); v /= 2)
        count++;
    return count;
}
MAP(halve, halvings(x[i]))
MAP(halve_again, halvings(x[i] * 1.0f))

#define SUM(name, at, start) \
    kernel void name(global const float *x, global float *y, int n) \
    { \
        ID; \
        float sum = start; \
        for (int k = 0; k < 64; k++) \
            sum += x[(i + (at)) % n] - 0.5f; \
        if (i < n) \
            y[i] = sum; \
    }
SUM(forward, k, 0)
SUM(backward, 63 - k, 0)
SUM(biased, 63 - k, 1e-3f)

float chaos(float v, float rate)
{
    for (int k = 0; k < 200; k++)
        v = rate * v * (1 - v);
    return v;
}
MAP(chaotic, chaos(x[i], 3.9f))
MAP(chaotic_otherwise, chaos(x[i], 3.89f))

MAP(softplus, log(1.0 + exp(20.0 - 40.0 * x[i])))
MAP(softplus_single, log(1.0f + exp(20.0f - 40.0f * x[i])))
MAP(clamped, -log(1.0 - clamp((double)x[i], 1e-12, 1.0 - 1e-12)))
MAP(clamped_single, -log(1.0f - clamp(x[i], 1e-12f, 1.0f - 1e-12f)))
MAP(scaled, 0.9 * x[i] + 0.05)
MAP(scaled_single, 0.9f * x[i] + 0.05f)

MAP(all_nan, sqrt(x[i] - 2))
MAP(all_nan_too, sqrt(x[i] - 3))
MAP(saturated, x[i] == 7.0f ? 2 : 1)
MAP(ones, 1)
MAP(ones_too, 2 - 1)

kernel void total(global const float *x, global float *y, int n)
{
    float sum = 0;
    for (int k = 0; k < n; k++)
        sum += x[k];
    if (get_global_id(0) == 0)
        y[0] = sum;
}

kernel void gather(global const float *x, global float *y, global const int *at, int n)
{
    ID;
    if (i < n)
        y[i] = x[at[i]];
}
