#define TILE 16
kernel void k(global const float *x, global float *y, int n)
{
    local float a[TILE][TILE], b[TILE][TILE];
    int c = get_local_id(0), r = get_local_id(1), at = (get_group_id(0) * n + r) * n + c;
    bool inside = c < n && r < n;
    a[r][c] = inside ? x[at] : 0;
    b[r][c] = inside ? x[at + 1000] : 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    float sum = 0;
    for (int j = 0; j < n; j++) sum += a[r][j] * b[j][c];
    if (inside) y[at] = sum;
}
