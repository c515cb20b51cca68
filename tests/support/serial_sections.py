"""Sections of one work-item in many styles. Each stands where a tile of `a` has been staged."""

FRAME = """#define N 200
#define PAD(i) ((i) + ((i) >> 4))
bool beats(int v, int top) { return v > top; }
void add_to(int *sum, int v) { *sum += v * v; }
kernel void k(global const int *a, global const float *x, global int *out, global float *y, int n)
{
    local int tile[PAD(N) + 1], bins[8];
    local int total;
    const int lid = get_local_id(0), g = get_group_id(0);
    for (int j = lid; j <= PAD(N); j += get_local_size(0))
        tile[j] = a[g * N + j] - 20;
    if (lid < 8)
        bins[lid] = 0;
    if (lid == 3)
        total = 1;
    barrier(CLK_LOCAL_MEM_FENCE);
SECTION
}
"""
_SHOWN = """
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int j = lid; j < N; j += get_local_size(0))
        out[g * 256 + j] = tile[j] + bins[j % 8] + total;"""

SHARED = {
    "the leader's value, through a pointer": """
    if (lid == 0) {
        int scale = 0, sum = 0, *p = &scale;
        y[g] = scale = tile[1];
        for (int i = 0; i < N; i++)
            sum += tile[i] * *p;
        out[g] = sum;
    }""",
    "padded running sum": """
    if (lid == 0) {
        int level = 0;
        for (int i = 0; i < N; i++) {
            // inclusive
            level += tile[PAD(i)];
            tile[PAD(i)] = level;
        }
        total = level;
    }"""
    + _SHOWN,
    "exclusive, backwards, by the last": """
    int run = lid;
    if (get_local_id(0) == get_local_size(0) - 1)
        for (int i = n - 1; i >= 0; --i) {
            const int v = tile[i];
            tile[i] = run;
            run = run + v;
        }
    out[g * 256 + 220 + lid] = run;"""
    + _SHOWN,
    "in place": """
    if (!lid)
        for (uint i = 1; i < n; i++)
            tile[i] += tile[i - 1];"""
    + _SHOWN,
    "offsets of the launch": """
    int i = get_global_id(0);
    if (i == 0) {
        out[0] = 0;
        for (int r = 0; r < n; r++)
            out[r + 1] = out[r] + a[r];
        y[i] = out[n];
    }""",
    "mean and variance": """
    if (lid != 0)
        return;
    float sum = 0, squares = 0.0f, top = -INFINITY;
    for (int i = 0; i < n; i++) {
        sum += x[g * n + i];
        if (x[g * n + i] > top) top = x[g * n + i];
    }
    const float mean = sum / n;
    y[3 * g] = mean;
    for (int i = 0; i < n; i += 2) {
        float d = x[g * n + i] - mean;
        squares = fma(d, d, squares);
    }
    y[3 * g + 1] = squares;
    y[3 * g + 2] = top;""",
    "peaks with ties": """
    if (lid == 0 && g != 1) {
        int best = -100, at = -1, low = 100, low_at = -1, last = -1, k = 0;
        for (int i = 0; i < N; i++) {
            int v = tile[i];
            if (v > best) { best = v; at = i; }
            if (i % 3 && low >= v) { low_at = i; low = v; }
            if (v == 7) last = i;
            if (tile[i] < tile[k]) k = i;
        }
        out[g * 4] = at + 1000 * best; out[g * 4 + 1] = low_at; out[g * 4 + 2] = last;
        out[g * 4 + 3] = k;
    }""",
    "compaction": """
    if (lid == 0) {
        int kept = 0;
        for (int i = 0; i < N; i++) {
            if (tile[i] < 0)
                continue;
            out[g * 256 + 1 + kept++] = i;
        }
        out[g * 256] = kept;
    }""",
    "runs": """
    if (lid == 0) {
        int count = 0, prev = -1;
        for (int i = 0; i < n; i++) {
            int sign = tile[i] > 0;
            if (sign != prev) {
                const int slot = count++;
                out[g * 256 + slot] = i;
            }
            prev = sign;
        }
        y[g] = count;
    }""",
    "segments and drawdown": """
    if (lid == 0) {
        int sum = 5, peak = 0, worst = 0;
        for (int i = 0; i < N; i++) {
            if (tile[i] == 0)
                sum = 0;
            sum += tile[i];
            peak = sum > peak ? sum : peak;
            worst = max(worst, peak - sum);
            out[g * 256 + i] = sum;
        }
        y[g] = worst;
    }""",
    "histogram": """
    if (lid == 0)
        for (int i = 0; i < N; i++)
            bins[tile[i] & 7]++;"""
    + _SHOWN,
    "peak in local memory": """
    if (lid == 0)
        for (int i = 0; i < N; i++)
            if (tile[i] > total) {
                total = tile[i];
                bins[2] = i;
            }"""
    + _SHOWN,
    "first match": """
    if (lid == 0) {
        int i;
        for (i = 0; i < n; i++)
            if (a[g * n + i] == 11)
                break;
        out[g] = i;
    }""",
    "percentile": """
    if (lid == 0) {
        int seen = 0;
        out[g] = -1;
        for (int i = 0; i < N; i++) {
            seen += abs(tile[i]);
            if (seen >= 900 * g) {
                out[g] = i + seen;
                break;
            }
        }
    }""",
    "top three": """
    if (lid == 0)
        for (int round = 0; round < 3; round++) {
            int best = -100, at = 0;
            for (int i = 0; i < N; i++)
                if (tile[i] > best) {
                    best = tile[i];
                    at = i;
                }
            tile[at] = -100;
        }"""
    + _SHOWN,
    "hash, filter and queue": """
    if (lid == 0) {
        uint h = 5381;
        int queue = 2, credit = 0, j = 0;
        float level = 1;
        while (j < n) {
            h = (h << 5) + h + tile[j];
            queue -= 1;
            queue += tile[j];
            if (queue < 0) queue = 0;
            credit = min(credit + tile[j], 30);
            level += 0.25f * (x[j] - level);
            out[g * 256 + j] = queue + 1000 * credit;
            j++;
        }
        out[g * 256 + 255] = h;
        y[g] = level;
    }""",
    "private counts": """
    if (lid == 0) {
        uint counts[16] = {0};
        for (int i = 0; i < N; i++)
            counts[tile[i] & 15] += 2;
        for (int b = 0; b < 16; b++)
            tile[b] = counts[b];
    }"""
    + _SHOWN,
    "pairs and the longest run": """
    if (lid == 0) {
        int found = 0, run = 0, longest = 0;
        bool any = false;
        local int *p = tile;
        for (uint i = 0; i != N; i++) {
            const int v = *p++;
            run = v > -15 ? run + 1 : 0;
            longest = max(longest, run);
            any = any || v == 7;
            if (v > 10) {
                out[g * 256 + 2 * found] = i;
                out[g * 256 + 2 * found + 1] = v;
                found++;
            }
        }
        y[g] = 2 * longest + any;
    }""",
    "a start that the loop changes, and a count that another sum takes in": """
    if (lid == 0) {
        int best = -99, at = n / 50, count = at, sum = 0;
        for (int i = at; i < N; i++)
            if (tile[i] > best) { best = tile[i]; at = i; }
        for (int i = count; i < N; i++) {
            const int slot = count++;
            sum += slot * tile[i];
            out[g * 256 + i] = sum;
        }
        y[g] = at;
    }""",
    "no trips from a far start": """
    if (lid == 0) {
        uint from = g & 1 ? UINT_MAX : 2, sum = 0;
        for (uint i = from; i < n; i++)
            sum += tile[i];
        for (uint i = from; i < n; i++)
            out[g * 256 + i] = sum += tile[i];
        y[g] = sum;
    }""",
    "two tables, by the last": """
    const uint t = lid;
    int at = -1, sum = 0;
    if (t == get_local_size(0) - 1) {
        y[8 + g] = at = 7;
        for (long i = 0; i > -N; i--)
            if (tile[-i] + sum > 99) at = i;
        for (int i = 1; i < N; i++) {
            out[g * 256 + i] = out[g * 256 + i - 1] + tile[i - 1];
            tile[i] += tile[i - 1];
        }
    }
    y[16 + get_global_id(0)] = at;""",
    "first crossings": """
    if (lid == 0) {
        int sum = 0, at = -1, level = 0, j = 0;
        bool seen = false;
        for (int i = 0; i < N; i++) {
            sum += abs(tile[i]);
            if (at < 0 && sum >= n) at = i;
            if (!seen && tile[i] > 14 + 2 * g) { seen = true; level = sum; }
        }
        for (j = 0; sum > 0 && j < N; j++)
            sum -= g * abs(tile[j]);
        out[3 * g] = at; out[3 * g + 1] = level; out[3 * g + 2] = j;
    }""",
    "stores up to a limit or a mark": """
    if (lid == 0) {
        int kept = 0;
        for (int i = 0; i < N && kept < 30 * g; i++)
            if (tile[i] > 0)
                y[g * 256 + kept++] = i;
        for (int i = n - 1; i >= 0; i--) {
            bins[tile[i] & 7]++;
            if (tile[i] == 18 + g) {
                total = bins[3] + kept;
                break;
            }
            tile[i] *= 2;
        }
    }"""
    + _SHOWN,
    "steps in helpers": """
    if (lid == 0) {
        int top = -99, at = 0, low = 99, sum = 0;
        for (int i = 0; i < N; i++) {
            if (beats(tile[i], top)) { top = tile[i]; at = i; }
            if (beats(low, tile[i])) low = tile[i];
            add_to(&sum, tile[i]);
        }
        out[2 * g] = at; out[2 * g + 1] = sum + low;
    }""",
    "own start": """
    int sum = a[get_global_id(0)];
    const int weight = sum + 1;
    if (lid == 0) {
        for (local int *p = tile + 1; p < tile + n; p++)
            sum += *p * weight + get_global_id(0);
        out[g] = sum;
    }""",
}

REFUSED = {
    "a term with an effect": "int s = 0, j = 0; for (int i = 0; i < N; i++)"
    "{ s += tile[j++]; if (s < 0) s = 0; } out[g] = s;",
    "read through a pointer": "int s = 0, *p = &s; for (int i = 0; i < N; i++) s = tile[i];"
    "out[g] = *p;",
    "a restart that ends a NaN": "float s = 0; for (int i = 0; i < N; i++)"
    "{ s = tile[i] ? s + x[i] : 0; y[g * N + i] = s; }",
    "a hidden counter": "int top = 0, at = 0; for (int i = 0; i < N; i++) { int row = i;"
    "for (int i = 0; i < 2; i++) if (a[row + i] > top) { top = a[row + i]; at = row; } }"
    "out[g] = at;",
    "a negative end": "int s = 0; long m = tile[0]; for (uint i = 0; i < m; i++)"
    "{ s += tile[i]; out[g * N + i] = s; }",
    "two limits": "int s = 0; for (int i = 0; i < N; i++) out[i] = s = clamp(s + tile[i], 0, 9);",
    "square": "uint h = 3; for (int i = 0; i < N; i++) h = h * h + tile[i]; out[g] = h;",
    "steering": "int s = 0; for (int i = 0; i < N; i++) if (s < 50) s += tile[i]; out[g] = s;",
    "two back": "for (int i = 2; i < N; i++) tile[i] += tile[i - 2];",
    "overlap": "int c = 0; for (int i = 0; i < N; i++) { out[c] = i; out[c + 1] = 0; c++; }",
    "scatter": "for (int i = 0; i < N; i++) out[tile[i] + 20] = i;",
    "overwritten": "int c = 0; for (int i = 0; i < N; i++) { out[c] = i; if (tile[i]) c++; }",
    "in-place compaction": "int c = 0; for (int i = 0; i < N; i++) if (tile[i]) tile[c++] = 1;",
    "sentinel": "for (int i = 0; i < 9999; i++) if (tile[i] == 0) { out[g] = i; break; }",
    "moving mark": "for (int i = 0; i < N; i++) { if (tile[i] == 0) break; tile[i + 1] = 1; }",
    "own store": "int s = 0; for (int i = 0; i < N; i++) { tile[i]++; out[i] = s += tile[i]; }",
    "ranks": "for (int i = 0; i < N; i++) out[i] = bins[tile[i] & 7]++;",
    "truncation": "int s = 0; for (int i = 0; i < N; i++) s += x[i] - 0.5f; out[g] = s;",
    "fed back": "int c = 0; for (int i = 0; i < N; i++) if (c++ % 4 == 0) c += 2; out[g] = c;",
    "no latch": "int v = -1; for (int i = 0; i < N; i++) if (v < 0) v = tile[i]; out[g] = v;",
    "far end": "int e = -1; for (int i = 0; i < 999; i++) if (e < 0 && !tile[i]) e = i; *out = e;",
    "in a head": "int j; for (int i = 0; i < N; i++) for (j = 0; j < tile[i]; j++); out[g] = j;",
    "moving end": "for (int i = 0; i < total; i++) total += tile[i] > 0;",
}
