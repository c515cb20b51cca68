kernel void k(global const float *x, global float *y, int x0, int y0, uint w, uint h)
{
    const int2 p = (int2)(get_global_id(0), get_global_id(1));
    if ((uint)(p.x - x0) < w && (uint)(p.y - y0) < h)
        y[p.y * get_global_size(0) + p.x] += 1;
}
