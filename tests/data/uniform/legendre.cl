#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#define Q 16
static void gauss_nodes(double *x, double *w)
{
    for (int i = 0; i < Q; i++) {
        double z = cos(M_PI * (i + 0.75) / (Q + 0.5)), pp;
        for (int it = 0; it < 4; it++) {
            double p1 = 1, p2 = 0;
            for (int j = 0; j < Q; j++) { double p3 = p2; p2 = p1; p1 = ((2 * j + 1) * z * p2 - j * p3) / (j + 1); }
            pp = Q * (z * p1 - p2) / (z * z - 1);
            z -= p1 / pp;
        }
        x[i] = z;
        w[i] = 2 / ((1 - z * z) * pp * pp);
    }
}
kernel void k(global const double *a, global double *out, int n)
{
    int id = get_global_id(0);
    double x[Q], w[Q], s = 0;
    gauss_nodes(x, w);
    if (id >= n) return;
    for (int q = 0; q < Q; q++) s += w[q] * (a[id] + x[q] * x[q]);
    out[id] = s;
}
