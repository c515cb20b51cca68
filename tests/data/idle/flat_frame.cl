kernel void k(global const float *x, global float *y, uint w, uint h, uint pad)
{
    uint id = get_group_id(0) * get_local_size(0) + get_local_id(0);
    if (id >= w * h) return;
    uint r = id / w, c = id - r * w;
    if (r >= pad && r < h - pad && c >= pad && c < w - pad) return;
    y[id] += x[id] + 1;
}
