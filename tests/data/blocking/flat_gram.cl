// A Gram matrix. The groups are numbered in one dimension, and both tiles lie in one argument.
#define TILE 16

kernel void k(global const float *x, global float *gram, local float *shared, int n, int depth)
{
    local float *a = shared, *b = shared + TILE * TILE;
    const int tiles = n / TILE;
    const int tr = get_group_id(0) / tiles, tc = get_group_id(0) % tiles;
    const int r = get_local_id(0) / TILE, c = get_local_id(0) % TILE;

    float sum = 0.0f;
    for (int d = 0; d < depth; d += TILE) {
        a[r * TILE + c] = x[(d + r) * n + tr * TILE + c];
        b[r * TILE + c] = x[(d + r) * n + tc * TILE + c];
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int j = 0; j < TILE; j++)
            sum += a[j * TILE + r] * b[j * TILE + c];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    gram[(tr * TILE + r) * n + tc * TILE + c] = sum;
}
