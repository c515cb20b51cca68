kernel void k(global const float *x, global float *y, int w, int h)
{
    int a = get_global_id(0), b = get_global_id(1);
    if (a >= w || b >= h) return;
    uint sides = 0;
    if (a == 0) sides |= 1u;
    if (a == w - 1) sides |= 2u;
    sides |= (b == 0) << 2 | (b == h - 1 ? 8 : 0);
    if (!sides) return;
    y[b * w + a] += sides;
}
