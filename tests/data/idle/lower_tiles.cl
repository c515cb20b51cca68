kernel void k(global const float *x, global float *y, int n)
{
    local float t[8][8];
    if (get_group_id(0) > get_group_id(1)) return;
    t[get_local_id(1)][get_local_id(0)] = x[get_global_id(1) * n + get_global_id(0)];
    barrier(CLK_LOCAL_MEM_FENCE);
    y[get_global_id(1) * n + get_global_id(0)] += t[get_local_id(0)][get_local_id(1)];
}
