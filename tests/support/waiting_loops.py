"""Loops that wait for their loads, in many styles. Each buffer holds n times m numbers."""

from kernels import subject_of

from clwhy.analysis.lookahead import window_of
from clwhy.frontend.tree import LOOPS
from clwhy.transforms.ahead.load_ahead import LoadAhead
from clwhy.transforms.ahead.share_search import ShareSearch
from clwhy.transforms.ahead.skip_blocks import SkipBlocks

N, M = 45, 24
HELPERS = """\
#define AT(t) a[(size_t)(t) * m + i]
#define LEVEL(t) (a[(t) * m + i] - 0.5f)
#define SQR(v) ((v) * (v))
constant float TAPS[3] = {1, 2, 1};
float sample(global const float *p, int t, int i, int m) { return p[t * m + i]; }
float padded(global const float *p, int t, int n) { return t < 0 || t >= n ? 0.0f : p[t]; }
float three(global const float *p, int t, int i, int m) {
    float least = 1;
    for (int k = -1; k <= 1; k++) least = fmin(least, p[(t + k) * m + i]);
    return least;
}
"""
# With the STEPS that take each: loads ahead, in whole blocks too, skipped blocks, a team.
LOOPS_BY_STYLE = {
    "test in the condition": ("lwbt", """
    int t = max(idx[i] % 4, 1);
    while (t < n && fabs(AT(t) - 0.5f) < 0.48f)
        t++;
    out[i] = t;"""),
    "return": ("lwbt", """
    out[i] = -1;
    for (int t = 0; t < n; ++t) {
        const float v = a[i * n + t];  // along the row

        if (v > 0.96f) {
            out[i] = t + v;
            return;
        }
    }"""),
    "counting down": ("lwbt", """
    int t;
    float last = 0;
    for (t = n - 1; t >= 0; t--) {
        last = LEVEL(t);
        if (SQR(last) > 0.23f) break;
    }
    out[i] = t + last;"""),
    "flag": ("lwbt", """
    uint t = 0;
    bool found = false;
    while (!found && t < n) {
        if (sample(a, t, i, m) > 0.95f)
            found = true;
        else
            t++;
    }
    out[i] = t;"""),
    "index as the flag": ("lwbt", """
    int at = -1;
    for (int t = 0; t < n && at < 0; t += 2)
        if (AT(t) < 0.05f) at = t;
    out[i] = at;"""),
    "walking pointer": ("lwbt", """
    global const float *p = a + i * n, *end = p + n;
    while (p != end && *p++ < 0.97f)
        ;
    out[i] = end - p;"""),
    "do": ("lwbt", """
    int t = 0, c = i;
    do {
        if (a[c] > 0.96f) break;
        c += m;
    } while (++t < n);
    out[i] = c;"""),
    "start from data": ("lwbt", """
    int t = idx[i] % n;
    for (; t < n; t++)
        if (a[t * m + i] > 0.95f) break;
    out[i] = t;"""),
    "indirect search": ("lwbt", """
    int t;
    for (t = 0; t < n; t++)
        if (a[idx[i * n + t]] > 0.95f) break;
    out[i] = t;"""),
    "sentinel": ("lb", """
    int t = i;
    while (idx[t] % 29 != 0)
        t++;
    out[i] = t;"""),
    "sum up to a limit": ("lwb", """
    float light = 1;
    int left = n, at = i;
    while (left-- > 0) {
        light *= 1 - 0.2f * a[at];
        if (light < 0.02f) break;
        at += m;
    }
    out[i] = light + left;"""),
    "ray": ("b", """
    float z = 0.5f * i, best = 0;
    for (int s = 0; s < n; s++, z += 1.25f) {
        float v = a[(int)z];
        if (v > best) best = v;
        if (v > 0.98f) break;
    }
    out[i] = z + best;"""),
    "helper with a test": ("lwbt", """
    int t = i - 5;
    while (t < n + 5 && padded(a, t, n) < 0.96f) t++;
    out[i] = t;"""),
    "window in a helper": ("lwbt", """
    int t = 1;
    while (t + 1 < n && three(a, t, i, m) < 0.6f) t++;
    out[i] = t;"""),
    "window": ("bt", """
    int t = 0;
    for (; t < n - 2; t++) {
        float sum = 0;
        for (int k = 0; k < 3; k++)
            sum += TAPS[k] * AT(t + k);
        if (sum > 3.2f) break;
    }
    out[i] = t;"""),
    "switch": ("lw", """
    int t, state = 0;
    for (t = 0; t < n && state < 3; t++)
        switch (idx[t * m + i] % 3) {
        case 0: state = 0; break;
        case 1: state++;
        }
    out[i] = t;"""),
    "goto": ("lwbt", """
    int t;
    for (t = 0; t < n; t++)
        if (AT(t) > 0.96f) goto found;
    t = -1;
found:
    out[i] = t;"""),
    "keeps the last value": ("lwbt", """
    float before = 0;
    for (int t = 0; t < n; t++) {
        const float v = AT(t);
        if (v > 0.96f) {
            out[i] = t + v - before;
            return;
        }
        before = v;
    }"""),
    "recurrence": ("lw", """
    float state = 0;
    #pragma unroll 2
    for (int t = 0; t < n; t++) {
        state = max(state, SQR(AT(t))) - 0.125f;
        out[t * m + i] = state;
    }"""),
    "in place": ("lw", """
    float state = 0;
    global float *p = out + i;
    for (int left = n; left; left--, p += m) {
        state += *p;
        *p = state;
    }"""),
    "added in place": ("lw", """
    for (int t = 1; t < n; t++)
        out[t * m + i] += out[(t - 1) * m + i];"""),
    "two waves": ("lw", """
    float sum = 0;
    for (int j = i * n; j < i * n + idx[i] % n; j++) {
        int column = idx[j];
        if (column % 3 == 0) continue;
        sum += a[column];
    }
    out[i] = sum;"""),
    "store then exit": ("lw", """
    for (int t = 0; t < n; t++) {
        out[t * m + i] = AT(t);
        if (AT(t) > 0.97f) break;
    }"""),
    "barriers": ("lw", """
    local float tile[8];
    float sum = 0;
    for (int base = 0; base < n * m; base += 8) {
        tile[i % 8] = base + i % 8 < n * m ? a[base + i % 8] : 0;
        barrier(CLK_LOCAL_MEM_FENCE);
        sum += tile[7 - i % 8];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    out[i] = sum;"""),
    "inner loop": ("lwb", """
    float sum = 0;
    for (int round = 1; round < 3; round++)
        for (int t = 0; t < n; t += round)
            if (AT(t) > 0.97f) break; else sum += round;
    out[i] = sum;"""),
    "chase": ("", """
    int at = i;
    for (int t = 0; t < n; t++)
        at = idx[at];
    out[i] = at;"""),
    "reads what it stored": ("", """
    for (int t = 1; t < n; t++)
        out[t * m + i] = 0.5f * out[(t - 1) * m + i];"""),
}  # fmt: skip


def subject(style, n=N, m=M):
    guard = "" if style == "barriers" else "\n    if (i >= m)\n        return;"
    _, body = LOOPS_BY_STYLE[style]
    text = (
        f"{HELPERS}kernel void k(global const float *a, global const int *idx, global float *out, "
        f"int n, int m)\n{{\n    const int i = get_global_id(0);{guard}{body}\n}}\n"
    )
    data = {"a": f"random:{n * m}", "idx": f"random:{n * m}:{n * m}", "out": f"random:{n * m}"}
    return subject_of(text, (M,), (8,), n=n, m=m, **data)


def _site(setting):
    loops = [node for node in setting.body.walk() if node.kind in LOOPS]
    return setting.site_of([loop for loop in loops if not window_of(loop)][-1])


STEPS = {
    "l": lambda setting: LoadAhead(_site(setting), 4),
    "w": lambda setting: LoadAhead(_site(setting), 4, "whole"),
    "b": lambda setting: SkipBlocks(_site(setting), 4),
    "t": lambda setting: ShareSearch(_site(setting), 2, 4, 4),
}
PEELED = {"p": lambda setting: LoadAhead(_site(setting), 4, "peeled")}
