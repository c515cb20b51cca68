// Distances between two sets of spectra, one batch for each plane. Helpers hold the barriers.
#define T 16

void stage(local float tile[T][T + 1], global const float *from, int left, int valid)
{
    const int r = get_local_id(1), c = get_local_id(0);
    tile[r][c] = (valid && c < left) ? from[c] : 0.0f;
    barrier(CLK_LOCAL_MEM_FENCE);
}

float squares(local const float *p, local const float *q)
{
    float sum = 0.0f;
    for (int c = 0; c < T; c++) {
        float gap = p[c] - q[c];
        sum += gap * gap;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    return sum;
}

kernel void k(global const float *probes, global const float *library, global float *far,
              int count, int bands)
{
    local float mine[T][T + 1], theirs[T][T + 1];
    const int r = get_local_id(1), batch = get_global_id(2);
    const int probe = get_global_id(1), entry = get_group_id(0) * T + r;
    global const float *p = probes + (batch * count + probe) * bands;
    global const float *q = library + entry * bands;

    float sum = 0.0f;
    int left = bands;
    while (left > 0) {
        stage(mine, p, left, probe < count);
        stage(theirs, q, left, entry < count);
        sum += squares(mine[r], theirs[get_local_id(0)]);
        p += T;
        q += T;
        left -= T;
    }
    if (probe >= count || get_global_id(0) >= count)
        return;
    far[(batch * count + probe) * count + get_global_id(0)] = sqrt(sum);
}
