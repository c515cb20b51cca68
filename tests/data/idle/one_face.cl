kernel void k(global const float *x, global float *y, int n, int face)
{
    int a = get_global_id(0), b = get_global_id(1), c = get_global_id(2);
    switch (face) {
    case 0: if (a != 0) return; break;
    case 1: if (b != n - 1) return; break;
    default: if (c != 0) return;
    }
    y[(c * n + b) * n + a] += 1;
}
