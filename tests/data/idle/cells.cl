kernel void k(global const float *x, global float *y)
{
    int cell = get_group_id(0), t = get_local_id(0);
    if (t < 9 * x[cell]) y[get_global_id(0)] += get_local_size(0) + t;
}
