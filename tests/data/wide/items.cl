// Kernels that take one narrow element for each work-item. A line with its launch heads each.

// gradient: global=64,8 in=512 out=512 w=64 h=8
#define MIN3(a, b, c) min(min(a, b), c)
inline __global const uchar *line(__global const uchar *in, int y, int w, int h)
{
    return in + (size_t)clamp(y, 0, h - 1) * w;
}

__kernel void k(__global const uchar *in, __global uchar *out, int w, int h)
{
    int x = get_global_id(0);
    int y = get_global_id(1);
    if (x >= w || y >= h)
        return;

    int xl = max(x - 1, 0);
    int xr = min(x + 1, w - 1);
    uchar darkest = 255;

    // Three rows
    for (int dy = -1; dy <= 1; dy++) {
        __global const uchar *row = line(in, y + dy, w, h);
        uchar l = row[xl];
        darkest = min(darkest, MIN3(l, row[x], row[xr]));
    }
    out[(size_t)y * w + x] = darkest;
}

// grey: global=256 rgb=768 grey=256 n=256
kernel void k(global const uchar *rgb, global uchar *grey, uint n) {
  size_t i = get_global_id(0);
  if (i < n) {
    uint r = rgb[3 * i], g = rgb[3 * i + 1], b = rgb[3 * i + 2];
    grey[i] = (77 * r + 150 * g + 29 * b) >> 8;
  }
}

// tail: global=256 a=250 b=250 n=250
kernel void k(global const short *a, global short *b, int n) {
  int i = get_group_id(0) * get_local_size(0) + get_local_id(0);
  if (i < n) b[i] = add_sat(b[i], a[i]);
}

// sobel: global=64,8 img=512 out=512 width=64 height=8 getters=1
static inline int px(global const uchar *img, int x, int y, int width, int height)
{
    x = clamp(x, 0, width - 1);
    y = clamp(y, 0, height - 1);
    return img[y * width + x];
}

kernel void k(global const uchar *img, global uchar *out, const int width, const int height)
{
    const int x = get_global_id(0), y = get_global_id(1);
    if (x >= width) return;
    if (y >= height) return;
    int gx = px(img, x + 1, y - 1, width, height) + 2 * px(img, x + 1, y, width, height)
           - px(img, x - 1, y - 1, width, height) - 2 * px(img, x - 1, y, width, height);
    out[y * width + x] = convert_uchar_sat(abs(gx));
}

// framed: global=64,8 src=640 dst=640 w=60 h=8 pitch=80
#define AT(dx, dy) src[(y + (dy)) * pitch + x + (dx)]
kernel void k(global const ushort *src, global ushort *dst, int w, int h, int pitch)
{
	int x, y;
	x = get_global_id(0);
	y = get_global_id(1);
	if (x >= w || y >= h) return;
	if (x == 0 || y == 0 || x == w - 1 || y == h - 1) {
		dst[y * pitch + x] = 0;
		return;
	}
	dst[y * pitch + x] = (AT(-1, 0) + AT(1, 0) + AT(0, -1) + AT(0, 1)) / 4;
}

// mirrored: global=64,8 in=512 out=512 w=64 h=8 radius=2
int mirror(int i, int n)
{
    if (i < 0) return -i;
    if (i >= n) return 2 * n - 2 - i;
    return i;
}

kernel void k(global const uchar *in, global float *out, int w, int h, int radius)
{
    int x = get_global_id(0), y = get_global_id(1), sum = 0;
    if (x < w && y < h) {
        for (int j = -radius; j <= radius; ++j)
            for (int i = -radius; i <= radius; ++i)
                sum += in[mirror(y + j, h) * w + mirror(x + i, w)];
        out[y * w + x] = sum;
    }
}

// skipping: global=64,8 in=512 out=512 w=64 h=8
kernel void k(global const uchar *in, global uchar *out, int w, int h)
{
    int x = get_global_id(0), y = get_global_id(1);
    int alive = 0;
    for (int dy = -1; dy < 2; dy++) {
        for (int dx = -1; dx < 2; dx++) {
            if (dx == 0 && dy == 0) continue;
            int nx = x + dx, ny = y + dy;
            if (nx < 0 || nx >= w || ny < 0 || ny >= h) continue;
            alive += in[ny * w + nx] & 1;
        }
    }
    out[y * w + x] = alive == 3 || (alive == 2 && in[y * w + x]);
}

// torus: global=512 cells=512 next=512 w=64 h=8
kernel void k(global const char *cells, global char *next, int w, int h)
{
    int id = get_global_id(0);
    int y = id / w, x = id - y * w;
    int left = (x + w - 1) % w, right = (x + 1) % w, up = (y + h - 1) % h;
    next[id] = cells[y * w + left] ^ cells[y * w + right] ^ cells[up * w + x];
}

// nv12: global=64,8 luma=512 chroma=256 rgba=2048 width=64 height=8
kernel void k(global const uchar *luma, global const uchar *chroma, global uchar *rgba, int width, int height)
{
    const uint x = get_global_id(0), y = get_global_id(1);
    if (x >= width || y >= height) return;
    global const uchar *uv = chroma + (y / 2) * width + (x & ~1u);
    int l = luma[y * width + x], u = uv[0] - 128, v = uv[1] - 128;
    global uchar *p = rgba + 4 * (y * width + x);
    *p++ = clamp(l + v, 0, 255);
    *p++ = clamp(l - (u + v) / 2, 0, 255);
    *p++ = clamp(l + u, 0, 255);
    *p = 255;
}

// halves: global=256 x=256 y=256 scale=128
kernel void k(global const half *x, global half *y, global const float *scale)
{
    int i = get_global_id(0);
    vstore_half(vload_half(i, x) * scale[i >> 1], i, y);
}

// table: global=1024 local=32 in=1024 out=1024 curve=256 n=1024
kernel void k(global const uchar *in, global uchar *out, global const uchar *curve, int n)
{
    local uchar lut[256];
    const int lid = get_local_id(0);
    const int i = get_global_id(0);
    for (int e = lid; e < 256; e += get_local_size(0))
        lut[e] = curve[e];
    barrier(CLK_LOCAL_MEM_FENCE);
    if (i >= n)
        return;
    out[i] = lut[in[i]];
}

// channels: global=64,4 in=768 out=768 w=64 h=4 channels=3
kernel void k(global const uchar *in, global float *out, int w, int h, int channels)
{
    int x = get_global_id(0), y = get_global_id(1);
    if (x >= w || y >= h) return;
    for (int c = 0; c < channels; c++)
        out[(c * h + y) * w + x] = in[(y * w + x) * channels + c];
}

// pixels: global=256 fg=256 bg=256 mask=256 n=256
typedef struct { uchar r, g, b; } Pixel;
kernel void k(global const Pixel *fg, global Pixel *bg, global const uchar *mask, int n)
{
    int i = get_global_id(0);
    if (i >= n) return;
    if (mask[i] > 100)
        bg[i] = fg[i];
}

// bytes: global=32,4 srcptr=1100 dstptr=1100 step=256 skip=32 rows=4 cols=32
__kernel void k(__global const uchar *srcptr, __global uchar *dstptr, int step, int skip, int rows, int cols)
{
    int x = get_global_id(0), y = get_global_id(1);
    srcptr += skip;
    dstptr += mad24(y, step, x * (int)sizeof(short));
    if (x < cols && y < rows) {
        __global const short *src = (__global const short *)(srcptr + mad24(y, step, x * 2));
        *(__global short *)dstptr = src[0] / 2;
    }
}

// volume: global=32,6,4 lead=1 lanes=4 a=1536 b=1536 nx=32 ny=8
#define Index(i, j, k) ((i) + nx * ((j) + ny * (k)))
kernel void k(global float *a, global float *b, int nx, int ny)
{
    int i = get_global_id(0) + 1;
    int j = get_global_id(1) + 1;
    int k = get_global_id(2) + 1;
    if (i < nx - 1) {
        b[Index(i, j, k)] = a[Index(i, j, k + 1)] + a[Index(i, j - 1, k)] + a[Index(i - 1, j, k)];
    }
}

// inner: global=64,8 a=512 b=512 ni=8 nj=64
kernel void k(global float *a, global float *b, int ni, int nj)
{
    int j = get_global_id(0);
    int i = get_global_id(1);
    float c1, c2;
    c1 = 0.5f; c2 = 0.25f;
    if ((i < (ni - 1)) && (j < (nj - 1)) && (i > 0) && (j > 0))
    {
        b[i * nj + j] = c1 * a[(i - 1) * nj + (j - 1)] + c2 * a[(i + 1) * nj + (j + 1)];
    }
}

// flipped: global=64,4 in=768 out=256 w=64
kernel void k(global const uchar *in, global uchar4 *out, int w)
{
    int x = get_global_id(0), y = get_global_id(1);
    out[y * w + x] = (uchar4)(vload3(y * w + (w - 1 - x), in), 255);
}

// bayer: global=64,8 raw=512 out=512 w=64 h=8
kernel void k(global const ushort *raw, global ushort *out, int w, int h)
{
    int x = get_global_id(0), y = get_global_id(1);
    if (x < 1 || y < 1 || x >= w - 1 || y >= h - 1) return;
    int at = y * w + x;
    if ((x + y) & 1)
        out[at] = raw[at];
    else
        out[at] = (raw[at - 1] + raw[at + 1] + raw[at - w] + raw[at + w]) / 4;
}

// halved: global=32,4 big=512 small=128 w=32
kernel void k(global const uchar *big, global uchar *small, int w)
{
    int x = get_global_id(0), y = get_global_id(1);
    global const uchar *p = big + 2 * y * 2 * w + 2 * x;
    int sum = 2;
    for (int r = 0; r < 2; r++, p += 2 * w)
        sum += p[0] + p[1];
    small[y * w + x] = sum >> 2;
}

// position: global=32,4 fg=512 bg=512 width=32 height=4
kernel void k(global const uchar *fg, global uchar *bg, int width, int height)
{
    int2 pos = (int2)(get_global_id(0), get_global_id(1));
    if (pos.x >= width || pos.y >= height) return;
    int at = (pos.y * width + pos.x) * 4;
    int a = fg[at + 3];
    for (int c = 0; c < 3; c++)
        bg[at + c] = (fg[at + c] * a + bg[at + c] * (255 - a)) / 255;
    bg[at + 3] = 255;
}

// frames: global=128 frames=5120 dark=128 mean=128 pixels=128 count=40
kernel void k(global const uchar *frames, global const uchar *dark, global uchar *mean, int pixels, int count)
{
    int i = get_global_id(0);
    if (i >= pixels) return;
    global const uchar *p = frames + i;
    const uint floor = dark[i];
    uint sum = 0, peak = 0;
    // One frame at a time
    for (int f = 0; f < count; f++) {
        uint v = max((uint)*p, floor);
        p += pixels;
        if (v == 7) continue;
        sum += v;
        peak = max(peak, v);
    }
    mean[i] = (sum - peak) / (count - 1);
}

// boxed: global=32,16 in=512 out=512 w=32 h=16 r=5
kernel void k(global const uchar *in, global uchar *out, int w, int h, int r)
{
    int x = get_global_id(0), y = get_global_id(1);
    int most = 0;
    for (int dy = -r; dy <= r; dy++)
        for (int dx = -r; dx <= r; dx++)
            most = max(most, in[clamp(y + dy, 0, h - 1) * w + clamp(x + dx, 0, w - 1)] - dx * dy);
    out[y * w + x] = most;
}

// causal: global=128 in=128 out=128 n=128
kernel void k(global const short *in, global short *out, int n)
{
    int i = get_global_id(0), sum = 0;
    if (i >= n) return;
    #pragma unroll
    for (int t = 0; t < 9; t++) {
        int j = i - t;
        if (j >= 0) sum += in[j] >> t;
    }
    out[i] = sum;
}

// padded: global=128 in=136 out=128
kernel void k(global const short *in, global short *out)
{
    const int i = get_global_id(0);
    out[i] = in[i] ^ in[i + 3] ^ in[i + 8];
}

// ring: global=64,8 img=512 codes=512 w=64 h=8
__constant char DX[8] = {-1, 0, 1, 1, 1, 0, -1, -1};
kernel void k(global const uchar *img, global uchar *codes, int w, int h)
{
    int x = get_global_id(0), y = get_global_id(1);
    int rows[3] = {max(y - 1, 0), y, min(y + 1, h - 1)};
    uchar code = 0;
    for (int n = 0; n < 8; n++)
        switch (img[rows[n / 3] * w + clamp(x + DX[n], 0, w - 1)] >> 6) {
        case 0: break;
        default: code |= 1 << n;
        }
    codes[y * w + x] = code;
}
