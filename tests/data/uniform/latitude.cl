typedef struct { float gain; float2 tilt; } Sun;

Sun sun_at(float latitude, float day)
{
    Sun s;
    float declination = 0.409f * sin(0.0172f * day - 1.39f);
    s.gain = acos(clamp(-tan(latitude) * tan(declination), -1.0f, 1.0f));
    s.tilt = (float2)(sin(latitude) * sin(declination), cos(latitude) * cos(declination));
    return s;
}

__kernel void k(__global const float *albedo, __global const float *latitudes, __global float *out,
                int nx, int ny, float day)
{
    const int x = get_global_id(0);
    const int y = get_global_id(1);
    if (x >= nx || y >= ny) return;
    const Sun s = sun_at(latitudes[y], day);
    out[y * nx + x] = albedo[y * nx + x] * (s.gain * s.tilt.x + s.tilt.y);
}
