/* Turns a point cloud by three angles. */
static void euler(float yaw, float pitch, float roll, float m[9])
{
    float cy = cos(yaw), sy = sin(yaw), cp = cos(pitch), sp = sin(pitch);
    float cr, sr = sincos(roll, &cr);
    m[0] = cy * cp; m[1] = cy * sp * sr - sy * cr; m[2] = cy * sp * cr + sy * sr;
    m[3] = sy * cp; m[4] = sy * sp * sr + cy * cr; m[5] = sy * sp * cr - cy * sr;
    m[6] = -sp;     m[7] = cp * sr;                m[8] = cp * cr;
}

static float4 apply(const float *m, float4 p)
{
    return (float4)(m[0] * p.x + m[1] * p.y + m[2] * p.z, m[3] * p.x + m[4] * p.y + m[5] * p.z,
                    m[6] * p.x + m[7] * p.y + m[8] * p.z, p.w);
}

__kernel void k(__global const float4 *points, __global const float *pose, __global float4 *out, int n)
{
    const int i = get_global_id(0);
    if (i >= n)
        return;

    // the pose is in degrees
    float m[9];
    euler(radians(pose[0]), radians(pose[1]), radians(pose[2]), m);
    out[i] = apply(m, points[i]);
}
