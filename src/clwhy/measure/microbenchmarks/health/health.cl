/* Each work-item reads what the one at the other end of its group wrote, so a work-item that is
   dropped, or a barrier that does not hold, shows in the output. */
kernel void mirror(global uint *out, local uint *shelf, uint salt)
{
    uint items = get_local_size(0) * get_local_size(1) * get_local_size(2);
    uint item = get_local_id(0)
        + get_local_size(0) * (get_local_id(1) + get_local_size(1) * get_local_id(2));
    uint first = get_group_id(0) * items;
    shelf[item] = salt + first + item;
    barrier(CLK_LOCAL_MEM_FENCE);
    out[first + item] = shelf[items - 1 - item];
}

/* c = a * b for n x n matrices, in square tiles as large as the group. */
kernel void sgemm(global const float *a, global const float *b, global float *c,
                  local float *a_tile, local float *b_tile, int n)
{
    int side = get_local_size(0), x = get_local_id(0), y = get_local_id(1);
    int column = get_global_id(0), row = get_global_id(1);
    float sum = 0.0f;
    for (int start = 0; start < n; start += side) {
        a_tile[y * side + x] = row < n && start + x < n ? a[row * n + start + x] : 0.0f;
        b_tile[y * side + x] = column < n && start + y < n ? b[(start + y) * n + column] : 0.0f;
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int k = 0; k < side; k++)
            sum += a_tile[y * side + k] * b_tile[k * side + x];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    if (row < n && column < n)
        c[row * n + column] = sum;
}
