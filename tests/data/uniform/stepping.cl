kernel void k(global const float *x, global const float *phases, global float *out, int terms)
{
    local float tile[64];
    int me = get_local_id(0);
    tile[me] = phases[get_group_id(0) + me];
    barrier(CLK_LOCAL_MEM_FENCE);
    float v = x[get_global_id(0)], sum = 0;
    int t = 0;
    while (t < terms) {
        sum += v * cos(tile[t]) + log(2.0f + t);
        t++;
    }
    out[get_global_id(0)] = sum;
}
