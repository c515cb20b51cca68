#define MOD 1000000007UL

ulong power(ulong base, uint exponent, uint m)
{
    ulong result = 1;
    for (base %= m; exponent; exponent >>= 1) {
        if (exponent & 1)
            result = result * base % m;
        base = (base * base) % m;
    }
    return result;
}

kernel void k(global const uint *x, global ulong *out, uint m, int width, int rounds)
{
    size_t i = get_global_id(0), row = i / width;
    row %= rounds;
    long h = 0;
    for (int r = 0; r < rounds; r++)
        h = (h * 131 + x[(i + r) % 128]) % 998244353;
    ulong wide = (ulong)x[i] * 0x9e3779b97f4a7c15UL;
    out[i] = power(x[i], 65537, m) + h + wide % MOD + wide % 2305843009213693951UL + i % width * row;
}
