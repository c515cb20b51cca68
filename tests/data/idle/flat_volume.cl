kernel void k(global const float *x, global float *y, int nx, int ny, int nz)
{
    int rest = get_global_id(0);
    const int z = rest / (nx * ny);
    rest -= z * nx * ny;
    const int j = rest / nx, i = rest % nx;
    if (z >= nz) return;
    int edges = 0;
    if (i == 0) edges++;
    if (z == nz - 1) edges++;
    if (!edges) return;
    y[get_global_id(0)] += edges;
}
