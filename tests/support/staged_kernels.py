"""Kernels in which too few groups do all of a reduction, each in another style."""

from clwhy.frontend.tree import LOOPS

N = 5003
TREE = """
float group_sum(float v, local float *s) {
  int l = get_local_id(0);
  s[l] = v;
  for (int d = get_local_size(0) / 2; d > 0; d /= 2) {
    barrier(CLK_LOCAL_MEM_FENCE);
    if (l < d) s[l] += s[l + d];
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  return s[0];
}
kernel void k(global const float *energy, global float *total, int n) {
  local float s[16];
  float v = 0;
  for (int i = get_local_id(0); i < n; i += get_local_size(0)) v += energy[i];
  v = group_sum(v, s);
  if (get_local_id(0) == 0) *total = v;
}
"""
IN_LOCAL_MEMORY = """
#define REAL float
__kernel void
k(__global const REAL *values, __global REAL *sums,
  __local REAL *slots, const unsigned int n)
{
    const unsigned int me = get_local_id(0), side = get_local_size(0);
    unsigned int at = get_group_id(0) * side * 2 + me;
    const unsigned int jump = side * 2 * get_num_groups(0);

    slots[me] = 0;
    while (at < n)
    {
        slots[me] += values[at] + values[at + side];  // two at a time
        at += jump;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    if (me == 0)
    {
        for (uint other = 1; other < side; other++)
            slots[0] += slots[other];
        sums[get_group_id(0)] = slots[0];
    }
}
"""
ONE_WORK_ITEM = """
kernel void k(global const float *samples, global float *stats, int count, float centre)
{
    if (get_global_id(0) != 0)
        return;
    float sum = 0.0f, squares = 0.0f, lowest = samples[0], d;
    uint above = 0;
    int j;
    for (j = 0; j < count; ++j) {
        d = samples[j] - centre;
        sum += samples[j];
        squares = fma(d, d, squares);
        lowest = fmin(lowest, samples[j]);
        if (d <= 0) continue;
        above++;
    }
    stats[0] = sum / count; stats[1] = squares; stats[2] = lowest; stats[3] = above;
}
"""
PIVOT = """
kernel void k(global const int *column, global int *found, int n)
{
    int lid = get_local_id(0);
    int best = -1, where = -1, worst = 0, last = 0;
    for (int row = lid; row < n; row += 8) {
        int size = column[row] % 7;
        if (size > best) { best = size; where = row; }
        if (size <= worst) { worst = size; last = row; }
    }
    found[2 * lid] = where + best;
    found[2 * lid + 1] = last;
}
"""
BY_INDEX = """
kernel void k(global const float *cost, global int *cheapest, global float *dearest, uint n)
{
    if (get_local_id(0) == 0) {
        global const float *mine = cost + get_group_id(0) * n;
        uint at = 0;
        float top = -INFINITY;
        for (uint i = 1; i < n; i++) {
            if (mine[i] < mine[at]) at = i;
            top = mine[i] > top ? mine[i] : top;
        }
        cheapest[get_group_id(0)] = at;
        dearest[get_group_id(0)] = top;
    }
}
"""
WALKING = """
kernel void k(global const uint *words, global uint *digest, int n)
{
    global const uint *p = words + get_global_id(0) * n, *end = p + n;
    uint check = 0x9e3779b9u, top = 0;
    while (p != end) {
        uint word = *p++;
        check ^= word * 2654435761u;
        if (word > top) top = word;
    }
    digest[get_global_id(0)] = check + top;
}
"""
BOXES = """
typedef struct { float4 low, high; } Box;
kernel void k(global const float4 *points, global float4 *out, int rows, int columns)
{
    const int x = get_global_id(0), y = get_global_id(1);
    if (x < 3 && y < 2) {
        Box box = { (float4)(FLT_MAX), (float4)(-FLT_MAX) };
        for (int r = rows - 1 - y; r >= 0; r -= 2)
            for (int c = x; c < columns; c += 3) {
                box.low = fmin(box.low, points[r * columns + c]);
            }
        out[y * 3 + x] = box.low;
    }
}
"""
IN_GLOBAL_MEMORY = """
kernel void k(global const float *a, global const float *b, global float *dots, int n)
{
    int id = get_global_id(0);
    for (int i = id * 900, j = 0; i < n; i++, j += 2)
        dots[id] += a[i] * b[j];
}
"""
COUNTED_IN_MEMORY = """
kernel void k(global const int *ends, global const float *weights, global float *mass)
{
    float m = 0;
    const int row = get_global_id(0);
    #pragma unroll 2
    for (int i = ends[row]; i < ends[row + 1]; i++)
        m += weights[i];
    mass[row] = m;
}
"""
EXTENT = """
typedef struct { float low, high; } Range;
kernel void k(global const float *depth, global float *out, int n)
{
    const int lid = get_local_id(0);
    Range seen = { 9, -9 };
    for (int i = 2 * lid; i + 1 < n; i = i + 2 * get_local_size(0)) {
        seen.low = fmin(seen.low, depth[i]);
        seen.high = fmax(seen.high, depth[i + 1]);
    }
    out[lid] = seen.high - seen.low;
}
"""
BEHIND_HELPERS = """
typedef struct { float sum, peak; } Level;
void add_sample(Level *level, float v) { level->sum += v * v; level->peak = fmax(level->peak, v); }
int merge(int a, int b) { return a + b; }
kernel void k(global const float *pcm, global float *out, int n)
{
    Level level = { 0, 0 };
    int loud = 0;
    for (int f = get_global_id(0); f < n; f += 4) {
        add_sample(&level, pcm[f]);
        loud = merge(loud, pcm[f] > 0.9f);
    }
    out[get_global_id(0)] = level.sum * level.peak + loud;
}
"""
FOLDS = {
    "extent": (EXTENT, ((4,), (4,)), 2, {"depth": "random:99", "out": "zeros:4", "n": 97}),
    "counted in memory": (
        COUNTED_IN_MEMORY,
        ((2,), None),
        1,
        {"ends": [3, 4000, 3000], "weights": f"random:{N}", "mass": "zeros:2"},
    ),
    "tree": (TREE, ((16,), (16,)), 4, {"energy": f"random:{N}", "total": "zeros:1", "n": N}),
    "in local memory": (
        IN_LOCAL_MEMORY,
        ((24,), (8,)),
        4,
        {"values": "random:4096", "sums": "zeros:3", "slots": "local:8", "n": 4096},
    ),
    "one work-item": (
        ONE_WORK_ITEM,
        ((8,), (4,)),
        1,
        {"samples": f"random:{N}", "stats": "zeros:4", "count": N, "centre": 0.5},
    ),
    "pivot": (PIVOT, ((8,), (8,)), 2, {"column": f"random:{N}:999", "found": "zeros:16", "n": N}),
    "by index": (
        BY_INDEX,
        ((12,), (4,)),
        1,
        {"cost": f"random:{N}", "cheapest": "zeros:3", "dearest": "zeros:3", "n": 1500},
    ),
    "walking": (WALKING, ((2,), (1,)), 1, {"words": f"random:{N}", "digest": "zeros:2", "n": 2001}),
    "boxes": (
        BOXES,
        ((4, 2), (4, 1)),
        2,
        {"points": f"random:{N}", "out": "zeros:6", "rows": 99, "columns": 50},
    ),
    "in global memory": (
        IN_GLOBAL_MEMORY,
        ((4,), (4,)),
        1,
        {"a": "random:2000", "b": "random:4000", "dots": "random:3", "n": 2000},
    ),
}

_EACH = "for (int i = 0; i < n; i++)"
_KEEP = "out[get_global_id(0)] = s;"
NO_FOLDS = {
    "header sets the place": "int i, m = 0; for (i = 0, m = get_global_id(0); i < n; i++)"
    "out[m] += x[i];",
    "hidden counter": f"float s = 0, top = 0; {_EACH} {{ int r = i; for (int i = 0; i < 2; i++)"
    f"if (x[r + i] > top) {{ top = x[r + i]; s = r; }} }} {_KEEP}",
    "recurrence": f"float s = 0; {_EACH} s = s * 0.5f + x[i]; {_KEEP}",
    "two operations": f"float s = 1; {_EACH} {{ s += x[i]; s *= 2; }} {_KEEP}",
    "read as it grows": f"float s = 0; {_EACH} if (s < 9) s += x[i]; {_KEEP}",
    "early exit": f"float s = 0; {_EACH} {{ if (x[i] > 0.9f) break; s += x[i]; }} {_KEEP}",
    "also stores": f"float s = 0; {_EACH} {{ s += x[i]; at[i] = 1; }} {_KEEP}",
    "input changes": f"x[get_global_id(0)] = 1; float s = 0; {_EACH} s += x[i]; {_KEEP}",
    "counter is read": f"float s = 0; int i; for (i = 0; i < n; i++) s += x[i]; s /= i; {_KEEP}",
    "last value": f"float s = 0, t = 0; {_EACH} {{ t = x[i]; s += t; }} s += t; {_KEEP}",
    "previous value": f"float s = 0, t = 0; {_EACH} {{ s += x[i] * t; t = x[i]; }} {_KEEP}",
    "truncates": f"int s = 0; {_EACH} s += x[i] - 0.5f; {_KEEP}",
    "NaN wins": f"float s = 0; {_EACH} s = s > x[i] ? s : x[i]; {_KEEP}",
    "moving place": f"{_EACH} out[i & 3] += x[i];",
    "touched by some": f"{_EACH} if (x[i] > 2) out[0] += x[i];",
    "ends on its sum": f"float s = 0; for (int i = 0; i < n - s; i++) s += x[i]; {_KEEP}",
    "lent": f"float s = 0, w = 1, *p = &w; *p = 2; {_EACH} s += w * x[i]; {_KEEP}",
    "wraps": f"float s = 0; for (uint i = n; i > 0; i--) s += x[i]; {_KEEP}",
    "counts down": f"float s = 0; while (n--) s += x[n]; {_KEEP}",
    "header sets more": "float s = 0; int i, m = 1; for (i = 0, m = 5; i < n; i++) s += x[i];"
    f"s += m; {_KEEP}",
    "trip beyond an int": "uint s = 0, top = 0; for (uint i = 0; i < (uint)at[0]; i++)"
    f"{{ uint h = i * 77777u; if (h > top) {{ top = h; s = i; }} }} {_KEEP}",
    "maybe one place": f"float m[2] = {{0, 1}}; {_EACH} {{ m[n & 1] += x[i]; m[0] *= x[i]; }}"
    "out[0] = m[0];",
    "own type": f"enum {{ M = 3 }}; float s = 0; {_EACH} s += x[i] * M; {_KEEP}",
    "size alone": f"float s = 0, t[3]; {_EACH} s += x[i] * sizeof(t); {_KEEP}",
    "temporary array": f"float s = 0, t[2]; {_EACH} {{ t[i & 1] = x[i]; s += t[0]; }} {_KEEP}",
}

BROADCAST = """
float scan_group(float value, local float *slots)
{
    int me = get_local_id(0);
    slots[me] = 0;
    me += get_local_size(0);
    slots[me] = value;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int gap = 1; gap < get_local_size(0); gap *= 2) {
        float other = slots[me - gap];
        barrier(CLK_LOCAL_MEM_FENCE);
        slots[me] += other;
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    return slots[me - 1];
}

kernel void k(global const float2 *pairs, global const float *starts, global float2 *sums, int n,
              local float *slots)
{
    local float handed;
    const int share = n / get_num_groups(0), end = (get_group_id(0) + 1) * share;
    int i = get_group_id(0) * share + get_local_id(0);
    uint window = get_group_id(0) * share;
    float carry = starts[get_group_id(0)];
    while (window < end) {
        float2 pair = i < end ? pairs[i] : 0;
        pair.y += pair.x;
        pair += scan_group(pair.y, slots) + carry;
        if (i < end)
            sums[i] = pair;
        barrier(CLK_LOCAL_MEM_FENCE);
        if (get_local_id(0) == get_local_size(0) - 1)
            handed = pair.y;
        barrier(CLK_LOCAL_MEM_FENCE);
        carry = handed;
        window += get_local_size(0);
        i += get_local_size(0);
    }
}
"""
OFFSETS = """
#define WG 8
kernel void k(global const uint *counts, global uint *offsets, global uint *total, int n)
{
    local uint tile[WG];
    const int lid = get_local_id(0);
    uint running = 0;
    if (lid == 0) total[1] = 7;
    for (int base = 0; base < n; base += WG) {
        const int i = base + lid;
        const uint mine = i < n ? counts[i] : 0;
        tile[lid] = mine;
        for (int gap = 1; gap < WG; gap <<= 1) {
            barrier(CLK_LOCAL_MEM_FENCE);
            uint other = lid >= gap ? tile[lid - gap] : 0;
            barrier(CLK_LOCAL_MEM_FENCE);
            tile[lid] += other;
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        if (i < n) offsets[i] = running + tile[lid] - mine;
        running += tile[WG - 1];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    if (lid == 0) total[0] = running;
}
"""
SERIAL = """
kernel void k(global const float *speed, global float *distance, float dt, int n)
{
    if (get_global_id(0) == 0) {
        float covered = 10;
        for (int t = 1; t <= n; ++t) {
            covered = covered + dt * speed[t];
            distance[t] = sqrt(covered);
        }
    }
}
"""
NOTHING_HANDED_ON = """
kernel void k(global const int *a, global int *b, int n)
{
    for (int i = get_local_id(0); i < n; i += get_local_size(0))
        b[i] = a[i] + 1;
}
"""
ROW_STARTS = """
kernel void k(global const int *lengths, global int *starts, int rows)
{
    if (get_global_id(0) == 0) {
        int total = 0;
        starts[0] = -1;  // a mark
        for (int r = 0; r < rows; r++) {
            starts[r + 1] = total;
            total += lengths[r];
        }
        starts[rows + 1] = total;
    }
}
"""
SCANS = {
    "row starts": (
        ROW_STARTS,
        ((2,), (2,)),
        {"lengths": "random:99:9", "starts": "zeros:99", "rows": 97},
    ),
    "broadcast": (
        BROADCAST,
        ((16,), (8,)),
        {
            "pairs": "random:999",
            "starts": "random:2",
            "sums": "zeros:999",
            "n": 990,
            "slots": "local:16",
        },
    ),
    "offsets": (
        OFFSETS,
        ((8,), (8,)),
        {"counts": "random:999:9", "offsets": "zeros:999", "total": "zeros:2", "n": 995},
    ),
    "serial": (
        SERIAL,
        ((2,), (2,)),
        {"speed": "random:99", "distance": "zeros:99", "dt": 0.5, "n": 98},
    ),
    "nothing handed on": (
        NOTHING_HANDED_ON,
        ((4,), (4,)),
        {"a": "random:99", "b": "zeros:99", "n": 9},
    ),
}
_SYNC = "barrier(CLK_LOCAL_MEM_FENCE);"
_TILES = "local float t[8]; int l = get_local_id(0); float s = 0; for (int i = l; i < n; i += 4)"
NO_SCANS = {
    "decays": f"float s = 0; {_EACH} {{ s = s * 0.5f + x[i]; out[i] = s; }}",
    "doubles": f"float s = 0; {_EACH} {{ s += s + x[i]; out[i] = s; }}",
    "negates": f"float s = 0; {_EACH} {{ s = x[i] - s; out[i] = s; }}",
    "restarts": f"float s = 0; {_EACH} {{ if (at[i]) s = 0; s += x[i]; out[i] = s; }}",
    "saturates": f"float s = 0; {_EACH} {{ if (s < 9) s += x[i]; out[i] = s; }}",
    "sum of sums": f"float s = 0, u = 0; {_EACH} {{ s += x[i]; u += s; out[i] = u; }}",
    "steers a store": f"int s = 0; {_EACH} {{ s += at[i]; out[s] = 1; }}",
    "stores overlap": f"float s = 0; {_EACH} {{ s += x[i]; out[i] = s; out[i + 1] = 0; }}",
    "one place": f"float s = 0; {_EACH} {{ s += x[i]; out[i / 2] = s; }}",
    "in place": f"float s = 0; {_EACH} {{ s += out[i]; out[i] = s; }}",
    "reads its result": f"float s = 0; {_EACH} {{ s += x[i]; out[i] = s; }} at[0] = out[3];",
    "stores ahead": f"float s = 0; at[0] += 1; {_EACH} {{ s += x[i]; out[i] = s; }}",
    "overwrites its first": f"float s = 0; out[0] = 1; {_EACH} {{ s += x[i]; out[i] = s; }}",
    "overwrites its last": f"float s = 0; {_EACH} {{ s += x[i]; out[i] = s; }} out[n - 1] = 0;",
    "reads what it set": f"float s = 0; at[0] = 1; {_EACH} {{ s += x[i]; out[i] = s; }}"
    "at[1] = at[0];",
    "stale tile": f"{_TILES} {{ t[l] = x[i]; {_SYNC} s += t[l + 4]; out[i] = s; t[l + 4] = 1; }}",
    "lanes overlap": f"{_TILES} {{ s += x[i]; {_SYNC} out[i + l] = s; }}",
}

IN_ONE_GROUP = """
#define BINS 24
kernel void k(global const uchar *pixels, global uint *histogram, int n)
{
    local uint bins[BINS];
    const int lid = get_local_id(0), side = get_local_size(0);
    if (lid < BINS / 2) bins[lid] = bins[lid + BINS / 2] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int i = get_group_id(0) * n + lid; i < (get_group_id(0) + 1) * n; i += side)
        atomic_inc(bins + pixels[i] % BINS);
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int b = lid; b < BINS; b += side)
        histogram[get_group_id(0) * BINS + b] = bins[b];
}
"""
TALLY = """
kernel void k(global const float *scores, global const int *votes, global int *tally, int n)
{
    if (get_global_id(0) > 0) return;
    int i = 0;
    while (i < n) {
        int grade = scores[i] * 10;
        if (grade > 2) tally[grade] += votes[i]; else tally[0]--;
        ++i;
    }
}
"""
HISTOGRAMS = {
    "in one group": (
        IN_ONE_GROUP,
        ((32,), (16,)),
        8,
        {"pixels": "random:2000:255", "histogram": "zeros:48", "n": 999},
    ),
    "tally": (
        TALLY,
        ((2,), (2,)),
        1,
        {"scores": "random:999", "votes": "random:999:9", "tally": "random:11:9", "n": 999},
    ),
}
NO_HISTOGRAMS = {
    "uses the count": f"{_EACH} out[0] += atomic_inc(at + (int)(x[i] * 9));",
    "reads a bin": f"{_EACH} if (at[0] < 5) at[(int)(x[i] * 9)]++;",
    "counts by a bin": f"{_EACH} at[at[i]]++;",
    "weighs": f"{_EACH} out[(int)(x[i] * 9)] += x[i];",
    "takes the greatest": f"{_EACH} atomic_max(at + (int)(x[i] * 9), i);",
    "also sums": f"int s = 0; {_EACH} {{ at[(int)(x[i] * 9)]++; s += i; }} {_KEEP}",
}


def longest_loop(setting):
    return setting.site_of(next(node for node in setting.body.walk() if node.kind in LOOPS))
