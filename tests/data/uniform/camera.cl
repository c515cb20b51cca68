typedef struct { float4 eye, at; float fov; int width, height; } Camera;
#define DEG(x) ((x) * (M_PI_F / 180.0f))
static void invert3(const float a[3][3], float out[3][3])
{
    float det = 0.0f;
    for (int i = 0; i < 3; i++)
        det += a[0][i] * (a[1][(i + 1) % 3] * a[2][(i + 2) % 3] - a[1][(i + 2) % 3] * a[2][(i + 1) % 3]);
    for (int i = 0; i < 3; i++)
        for (int j = 0; j < 3; j++)
            out[j][i] = (a[(i + 1) % 3][(j + 1) % 3] * a[(i + 2) % 3][(j + 2) % 3] - a[(i + 1) % 3][(j + 2) % 3] * a[(i + 2) % 3][(j + 1) % 3]) / det;
}
__kernel void k(__global const float *depth, __constant float *poses, __global float *out, const int w, const int h, const float fov)
{
    const int2 p = (int2)(get_global_id(0), get_global_id(1));
    const int view = get_global_id(2);
    if (p.x >= w || p.y >= h)
        return;
    float r[3][3], inv[3][3];
    __constant float *pose = poses + 3 * view;
    for (int i = 0; i < 3; i++)
        for (int j = 0; j < 3; j++)
            r[i][j] = (i == j ? 2.0f : 0.0f) + cos(DEG(pose[i])) * sin(DEG(pose[j]));
    invert3(r, inv);
    const float f = 0.5f * w / tan(DEG(fov) / 2);
    const int at = (view * h + p.y) * w + p.x;
    float3 d = (float3)(p.x / f, p.y / f, depth[at]);
    out[at] = inv[0][0] * d.x + inv[1][1] * d.y + inv[2][2] * d.z + inv[0][1];
}
