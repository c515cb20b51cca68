// A 7x7 filter on a tile with a halo.
#define R 3
#define W 32
#define H 8

kernel void k(global const float *in, global float *out, constant float *taps, int width, int height)
{
    local float patch[H + 2 * R][W + 2 * R];
    const int lx = get_local_id(0), ly = get_local_id(1);
    const int x0 = get_group_id(0) * W, y0 = get_group_id(1) * H;

    for (int y = ly; y < H + 2 * R; y += H)
        for (int x = lx; x < W + 2 * R; x += W)
            patch[y][x] = in[clamp(y0 + y - R, 0, height - 1) * width + clamp(x0 + x - R, 0, width - 1)];
    barrier(CLK_LOCAL_MEM_FENCE);

    if (x0 + lx >= width || y0 + ly >= height)
        return;
    float sum = 0.0f;
    for (int dy = 0; dy <= 2 * R; dy++)
        for (int dx = 0; dx <= 2 * R; dx++)
            sum += taps[dy * (2 * R + 1) + dx] * patch[ly + dy][lx + dx];
    out[(y0 + ly) * width + x0 + lx] = sum;
}
