kernel void k(global const float *x, global float *y, int nx, int ny, int nz)
{
    size_t id = get_global_id(0);
    if (id >= (size_t)nx * ny * nz) return;
    int i = id % nx, j = (id / nx) % ny, l = id / ((size_t)nx * ny);
    const int edge = (i == 0) + (i == nx - 1) + (j == 0) + (j == ny - 1) + (l == 0) + (l == nz - 1);
    if (edge == 0) return;
    y[id] += edge;
}
