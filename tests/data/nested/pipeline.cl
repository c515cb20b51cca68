kernel void scale(global const float *src, global float *dst, int n)
{
    int i = get_global_id(0);
    if (i < n)
        dst[i] = 2.0f * src[i];
}

/* Neighbouring work-items walk down a column. */
kernel void smooth(global const float *src, global float *dst, int n)
{
    int row = get_global_id(0), column = get_global_id(1);
    int left = max(column - 1, 0);
    dst[row * n + column] = src[row * n + column] + src[row * n + left];
}

kernel void shade(global const float *src, global float *dst)
{
    int i = get_global_id(0);
    dst[i] = pow(src[i], 2.0f) + pow(src[i] + 1.0f, 3.0f);
}
