kernel void k(global const float *x, global float *y, int4 rect)
{
    const int c = get_global_id(0), r = get_global_id(1), top = rect.y;
    if (c < rect.x || r < top || c >= rect.x + rect.z || r - top >= rect.w) return;
    y[r * get_global_size(0) + c] += 1;
}
