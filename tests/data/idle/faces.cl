bool on_face(int c, int n) {
    if (c == 0) return true;
    return c + 1 == n;
}
kernel void k(global const float *x, global float *y, int nx, int ny, int nz) {
    // The cell.
    int i = get_global_id(0), j = get_global_id(1), l = get_global_id(2);
    if (i < nx && j < ny && l < nz) {
        if (on_face(i, nx) || on_face(j, ny) || on_face(l, nz))
            y[(l * ny + j) * nx + i] += x[i] + 1;
    }
}
