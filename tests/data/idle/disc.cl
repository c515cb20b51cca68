kernel void k(global const float *x, global float *y, int cx, int cy, int r)
{
    int dx = get_global_id(0) - cx, dy = get_global_id(1) - cy;
    if (dx * dx + dy * dy > r * r) return;
    y[get_global_id(1) * 64 + get_global_id(0)] += 1;
}
