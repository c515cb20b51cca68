#ifndef STEP
#define STEP 1
#endif

kernel void columns(global const float *src, global float *dst, int n) {
    int i = get_global_id(0) * n + get_global_id(1);
    dst[i] = src[i] + STEP;
}
