kernel void k(global const float *x, global float *out, uint width, uint height)
{
    size_t col = get_global_id(0), row = get_global_id(1);
    if (col >= width || row >= height)
        return;
    global const float *line = x + row * width;
    float mean = 0.0f, squares = 0.0f;
    for (uint c = 0; c < width; ++c) {
        const float v = line[c];
        mean += v;
        squares = fma(v, v, squares);
    }
    mean /= width;
    out[row * width + col] = (line[col] + mean) * rsqrt(squares / width + 1e-5f);
}
