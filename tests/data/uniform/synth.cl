typedef struct { float freq, decay, pan, level; } Voice;
float2 gains(const __global Voice *v, float master)
{
    const float g = pow(10.0f, (v->level + master) / 20.0f);
    return g * (float2)(cos(v->pan * M_PI_4_F), sin(v->pan * M_PI_4_F));
}
__kernel void k(__global const Voice *voices, __global float2 *out, int count, int samples, float master)
{
    for (int n = get_global_id(0); n < samples; n += get_global_size(0)) {
        float2 mix = 0;
        const __global Voice *v = voices;
        for (int j = 0; j < count; j++, v++)
            mix += gains(v, master) * (exp2(v->freq / 12.0f) * n);
        out[n] = mix;
    }
}
