kernel void k(global const float *x, global float *y, int n)
{
    int id = get_global_id(0);
    if ((id % n + id / n) & 1) y[id] += 1;
}
