kernel void k(global const float *x, global float *y, int n, int b)
{
    int col = get_global_id(0), row = get_global_id(1);
    if (abs(row - col) <= b) y[row * n + col] += 1;
}
