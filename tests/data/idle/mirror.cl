int mirror(int c, int n, int pad) {
    return c < pad ? 2 * pad - 1 - c : c >= n - pad ? 2 * (n - pad) - 1 - c : c;
}
kernel void k(global const float *x, global float *y, int w, int h, int pad)
{
    int id = get_global_id(0);
    if (id >= w * h) return;
    int c = id % w, r = id / w;
    int sc = mirror(c, w, pad), sr = mirror(r, h, pad);
    if (sc == c && sr == r) return;
    y[id] += y[sr * w + sc];
}
