#define ON_GRID(v) (((v) & (step - 1)) == 0)
kernel void k(global const float *x, global float *y, int w, int h, int level)
{
    const int step = 1 << level;
    int c = get_global_id(0), r = get_global_id(1);
    bool mine = c < w && r < h;
    mine = mine && ON_GRID(c) && ON_GRID(r);
    if (mine) y[r * w + c] += 1;
}
