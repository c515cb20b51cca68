/* Mariani-Silver on a square image: a square whose border has one value is filled. */
int dwell(int n, int x, int y)
{
    float cr = -1.5f + 2.0f * x / n, ci = -1.0f + 2.0f * y / n, zr = cr, zi = ci;
    int turns = 0;
    for (; turns < 64 && zr * zr + zi * zi < 4.0f; turns++) {
        float next = zr * zr - zi * zi + cr;
        zi = 2.0f * zr * zi + ci;
        zr = next;
    }
    return turns;
}

/* The value of the whole border, or -1. */
int border(int n, int2 at, int side)
{
    int value = dwell(n, at.x, at.y), last = side - 1;
    for (int i = 0; i < side; i++)
        if (dwell(n, at.x + i, at.y) != value || dwell(n, at.x + i, at.y + last) != value ||
            dwell(n, at.x, at.y + i) != value || dwell(n, at.x + last, at.y + i) != value)
            return -1;
    return value;
}

void fill(global int *image, int n, int2 at, int side, int value)
{
    for (int y = at.y; y < at.y + side; y++)
        for (int x = at.x; x < at.x + side; x++)
            image[y * n + x] = value < 0 ? dwell(n, x, y) : value;
}

kernel void sort_out(global int *image, global int2 *list, global int *length, int n, int side)
{
    int2 at = side * (int2)(get_global_id(0), get_global_id(1));
    int value = border(n, at, side);
    if (value < 0)
        list[atomic_inc(length)] = at;
    else
        fill(image, n, at, side, value);
}

kernel void finish(global int *image, global const int2 *todo, global const int *length, int n,
                   int side)
{
    for (int i = get_global_id(0); i < *length; i += get_global_size(0))
        fill(image, n, todo[i], side, -1);
}

#if __OPENCL_C_VERSION__ == 200
kernel void recurse(global int *image, int n, int2 origin, int side)
{
    int2 at = origin + side * (int2)(get_global_id(0), get_global_id(1));
    int value = border(n, at, side);
    size_t quarters[] = {2, 2};
    if (value >= 0 || side <= LEAF)
        fill(image, n, at, side, value);
    else
        enqueue_kernel(get_default_queue(), CLK_ENQUEUE_FLAGS_NO_WAIT, ndrange_2D(quarters), ^{
            recurse(image, n, at, side / 2);
        });
}
#endif
