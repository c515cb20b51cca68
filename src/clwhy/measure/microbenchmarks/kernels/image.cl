// Reads every pixel once: each work-item a column of ROWS pixels.

#define LOAD(k) sum += read_imageui(image, nearest, at + (int2)(0, k));

kernel void NAME(read_only image2d_t image, global uint *out, uint mask)
{
    const sampler_t nearest = CLK_NORMALIZED_COORDS_FALSE | CLK_ADDRESS_NONE | CLK_FILTER_NEAREST;
    int2 at = (int2)(get_global_id(0), get_global_id(1) * ROWS);
    uint4 sum = 0;
    EACH(ROWS, LOAD)
    uint total = SUM(4, sum);
    if ((total & mask) == 0)
        out[get_global_id(1) * get_global_size(0) + get_global_id(0)] = total;
}

#undef LOAD
