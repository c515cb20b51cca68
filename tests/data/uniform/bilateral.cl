#define PIXEL(x, y) src[(y) * w + (x)]

kernel void k(global const float *src, global float *out, int w, int h, int r, float sigma)
{
    int x = get_global_id(0), y = get_global_id(1);
    if (x < w && y < h) {
        float centre = PIXEL(x, y), sum = 0, total = 0;
        for (int dy = -r; dy <= r; dy++) {
            for (int dx = -r; dx <= r; dx++) {
                if (x + dx < 0 || x + dx >= w || y + dy < 0 || y + dy >= h)
                    continue;
                float v = PIXEL(x + dx, y + dy);
                float near = exp(-sqrt((float)(dx * dx + dy * dy)) / (2 * sigma * sigma));
                float weight = near / (1 + fabs(v - centre));
                sum += weight * v;
                total += weight;
            }
        }
        out[y * w + x] = sum / total;
    }
}
