kernel void k(global const float *x, global float *y, int cols, int steps)
{
    local float row[64];
    int side = get_local_size(0), t = get_local_id(0);
    int first = (side - 2 * steps) * get_group_id(0) - steps;
    int last = first + side > cols ? cols - 1 - first : side - 1;
    row[t] = x[clamp(first + t, 0, cols - 1)];
    bool computed;
    float next = 0;
    for (int i = 0; i < steps; i++) {
        barrier(CLK_LOCAL_MEM_FENCE);
        computed = false;
        if (t > i && t < side - 1 - i && t <= last) {
            computed = true;
            next = row[t - 1] + row[t + 1];
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        row[t] = next;
    }
    if (computed) y[first + t] += next;
}
