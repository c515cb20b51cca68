"""Barrier trees in many styles, each with its group."""

HEAD = """#define SYNC barrier(CLK_LOCAL_MEM_FENCE)
HELPERS
kernel void k(global const int *a, global const float *x, global int *out, global float *y, int n,
              local float *scratch)
{BODY
}
"""

# Those whose cells move to registers.
TREES = {
    "halving, several arrays": """
    local int lo[64], total[64];
    const uint t = get_local_id(0), g = get_group_id(0);
    const int code = g * 64 + t < n ? a[g * 64 + t] : 0;
    lo[t] = code ? code : INT_MAX;
    total[t] = code;
    SYNC;
    for (uint reach = get_local_size(0) / 2; reach > 0; reach /= 2) {
        if (t < reach) {
            lo[t] = min(lo[t], lo[t + reach]);
            total[t] += total[t + reach];
        }
        SYNC;
    }
    if (t == 0) {
        out[2 * g] = lo[0];
        out[2 * g + 1] = total[t];
    }""",
    "modulo, two rows of an argument": """
    local float *squares = scratch + get_local_size(0);
    size_t id = get_local_id(0);
    if (get_global_id(0) < n) {
        scratch[id] = x[get_global_id(0)];
        squares[id] = scratch[id] * scratch[id];
    } else {
        scratch[id] = squares[id] = 0;
    }
    int s = 1;
    while (s < get_local_size(0)) {
        SYNC;
        if (id % (2 * s) == 0) {
            scratch[id] += scratch[id + s];
            squares[id] = squares[id + s] + squares[id];
        }
        s <<= 1;
    }
    if (id != 0)
        return;
    y[get_group_id(0)] = scratch[0] + squares[0];""",
    "strided arg-min with ties": """
    local int value[64], place[64];
    int t = get_local_id(0);
    value[t] = a[get_global_id(0)] / 4;
    place[t] = get_global_id(0);
    SYNC;
    for (int s = 1; s < 64; s *= 2) {
        int i = 2 * s * t;
        if (i < 64 && value[i + s] < value[i]) {
            value[i] = value[i + s];
            place[i] = place[i + s];
        }
        SYNC;
    }
    if (!t) out[get_group_id(0)] = place[0];""",
    "halving arg-max of structs": """
    local Best best[64];
    const int t = get_local_id(0);
    Best mine = {a[get_global_id(0)] / 8, t};
    best[t] = mine;
    for (int s = 32; s >= 1; s >>= 1) {
        SYNC;
        if (t < s) {
            Best other = best[t + s];
            if (other.score >= best[t].score)
                best[t] = other;
        }
    }
    SYNC;
    out[get_global_id(0)] = best[0].at - t;""",
    "written out, with a copy in a register": """
    const uint tid = get_local_id(0);
    float sum = 0;
    for (uint i = get_global_id(0); i < n; i += get_global_size(0))
        sum += x[i];
    scratch[tid] = sum;
    SYNC;
    STEP(32) STEP(16) STEP(8) STEP(4) STEP(2) STEP(1)
    if (tid == 0) y[get_group_id(0)] = sum;""",
    "softmax": """
    const int t = get_local_id(0);
    const int row = get_group_id(0);
    if (row * 64 >= n)
        return;
    global const float *in = x + row * 64;
    float v = in[t];
    scratch[t] = v;
    SYNC;
    for (int s = 32; s > 0; s /= 2) {
        if (t < s) scratch[t] = scratch[t] > scratch[t + s] ? scratch[t] : scratch[t + s];
        SYNC;
    }
    const float top = scratch[0];
    SYNC;
    v = exp(v - top);  // at most one
    scratch[t] = v;
    SYNC;
    for (int s = 32; s > 0; s /= 2) {
        if (t < s) scratch[t] += scratch[t + s];
        SYNC;
    }
    y[row * 64 + t] = v / scratch[0];""",
    "into the last, for each channel": """
    local uint4 part[64];
    int i, tx = get_local_id(0);
    for (int c = 0; c < 3; c++) {
        part[tx] = as_uint4(vload4(get_global_id(0) + c, a));
        SYNC;
        for (i = 2; i <= 64; i = 2 * i) {
            if ((tx + 1) % i == 0)
                part[tx] = part[tx] ^ part[tx - i / 2];
            SYNC;
        }
        if (tx == 63)
            out[get_group_id(0) * 3 + c] = part[tx].x + part[63].w;
        SYNC;
    }""",
    "with a test of the length": """
    local int sum[64];
    const int t = get_local_id(0), i = get_global_id(0);
    if (i < n)
        sum[t] = a[i];
    int s = 64;
    do {
        s >>= 1;
        SYNC;
        if (t < s && i + s < n) sum[t] += sum[t + s];
    } while (s > 1);
    if (t == 0 && i < n) out[get_group_id(0)] = sum[0];""",
    "2D, a tile": """
    local int sums[8][8];
    const int lx = get_local_id(0), ly = get_local_id(1), t = ly * 8 + lx;
    local int *flat = &sums[0][0];
    sums[ly][lx] = a[get_global_id(1) * 32 + get_global_id(0)];
    SYNC;
    for (int s = 32; s; s >>= 1) {
        if (t < s) flat[t] -= flat[t + s];
        SYNC;
    }
    if (lx == 0 && ly == 0) atomic_add(out + get_group_id(1), flat[0]);""",
    "2D, each row": """
    local float sums[8][9];
    const int lx = get_local_id(0), ly = get_local_id(1);
    sums[ly][lx] = x[get_global_id(1) * 32 + get_global_id(0)];
    SYNC;
    for (int s = 4; s; s >>= 1) {
        if (lx < s) sums[ly][lx] *= sums[ly][lx + s];
        SYNC;
    }
    y[get_global_id(1) * 32 + get_global_id(0)] = sums[ly][0] + lx;""",
}

# Other code needs their cells, so those stay in local memory.
SEEN_TREES = {
    "partial sums are read": """
    const int t = get_local_id(0);
    scratch[t] = x[get_global_id(0)];
    SYNC;
    for (int s = 32; s > 0; s /= 2) {
        if (t < s) scratch[t] += scratch[t + s];
        SYNC;
    }
    y[get_global_id(0)] = scratch[t];""",
    "neighbours are read first": """
    const int t = get_local_id(0);
    scratch[t] = x[get_global_id(0)];
    SYNC;
    float step = fabs(scratch[t] - scratch[(t + 1) % 64]);
    SYNC;
    scratch[t] = step;
    SYNC;
    for (int s = 32; s > 0; s /= 2) {
        if (t < s && get_global_id(0) + s < n) scratch[t] += scratch[t + s];
        SYNC;
    }
    if (t == 0) y[get_group_id(0)] = scratch[0];""",
}

# Their cells have names only once the short loops are written out.
ROWS = {
    "channels, through a moved argument": """
    local int sums[3][64];
    const int t = get_local_id(0);
    a += get_global_id(0);
    for (int c = 0; c < 3; c++)
        sums[c][t] = *a >> c;
    for (int s = 32; s > 0; s /= 2) {
        SYNC;
        if (t < s)
            for (uint c = 0; c < 3; c++)
                sums[c][t] += sums[c][t + s];
    }
    SYNC;
    if (t < 3) out[get_group_id(0) * 3 + t] = sums[2 - t][0];""",
}

_HELPERS = """typedef struct { int score, at; } Best;
#define STEP(s) if (tid < s) scratch[tid] = sum = sum + scratch[tid + s]; SYNC;"""


def tree_kernel(body):
    return HEAD.replace("HELPERS", _HELPERS).replace("BODY", body)


SCANS = {
    "one buffer": """
    local int s[64];
    const int t = get_local_id(0);
    s[t] = a[get_global_id(0)];
    SYNC;
    local int total;
    for (int d = 1; d < 64; d <<= 1) {
        int v = t >= d ? s[t - d] : 0;
        SYNC;
        s[t] += v;
        SYNC;
    }
    if (t == 63) total = s[t];
    SYNC;
    out[get_global_id(0)] = s[63 - t] + total;""",
    "zeros ahead": """
    int at = get_local_id(0);
    scratch[at] = 0.0f;
    at += get_local_size(0);
    scratch[at] = x[get_global_id(0)];
    SYNC;
    float t;
    for (int i = 1; i < get_local_size(0); i *= 2) {
        t = scratch[at - i]; SYNC;
        scratch[at] += t;    SYNC;
    }
    y[get_global_id(0)] = scratch[at - 1];""",
    "two buffers": """
    local int s[2][64];
    const uint t = get_local_id(0);
    int side = 1;
    s[side][t] = a[get_global_id(0)];
    for (uint d = 1; d < 128; d *= 2) {
        SYNC;
        if (t >= d) s[1 - side][t] = max(s[side][t], s[side][t - d]);
        else s[1 - side][t] = s[side][t];
        side = 1 - side;
    }
    out[get_global_id(0)] = s[side][t];""",
    "a copy in a register": """
    local int s[64];
    const int t = get_local_id(0);
    int mine = a[get_global_id(0)];
    s[t] = mine;
    SYNC;
    for (int d = 1; d < 64; d *= 2) {
        if (t >= d) mine += s[t - d];
        SYNC;
        s[t] = mine;
        SYNC;
    }
    out[get_global_id(0)] = mine - s[63];""",
    "Blelloch's, padded, with the total": """
    local int s[132];
    const int t = get_local_id(0), g = get_group_id(0);
    int offset = 1;
    s[2 * t + (2 * t >> 5)] = a[g * 128 + 2 * t];
    s[2 * t + 1 + (2 * t >> 5)] = a[g * 128 + 2 * t + 1];
    for (int d = 64; d > 0; d >>= 1) {
        SYNC;
        if (t < d) {
            int ai = offset * (2 * t + 1) - 1, bi = offset * (2 * t + 2) - 1;
            ai += ai >> 5; bi += bi >> 5;
            s[bi] += s[ai];
        }
        offset *= 2;
    }
    if (t == 0) {
        out[1500 + g] = s[130];
        s[130] = 0;
    }
    for (int d = 1; d < 128; d *= 2) {
        offset >>= 1;
        SYNC;
        if (t < d) {
            int ai = offset * (2 * t + 1) - 1, bi = offset * (2 * t + 2) - 1;
            ai += ai >> 5; bi += bi >> 5;
            int v = s[ai];
            s[ai] = s[bi];
            s[bi] += v;
        }
    }
    SYNC;
    out[g * 128 + t] = s[t + (t >> 5)] + offset;
    out[g * 128 + 64 + t] = s[66 + t + (t >> 5)];""",
}
