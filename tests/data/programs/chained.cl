kernel void first(global const int *a, global int *b, int n)
{
    int i = get_global_id(0);
    b[i] = a[i] * n;
}

kernel void third(global const int *c, global int *d, int n)
{
    int i = get_global_id(0);
    d[i] = c[i] ^ n;
}

kernel void second(global const int *b, global int *c, int n)
{
    int i = get_global_id(0);
    c[i] = b[i] + n;
}
