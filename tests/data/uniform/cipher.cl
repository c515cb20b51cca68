#define LOOK(x) boxes[(x) >> 3 & 1][(x) & 7]

constant uchar order[8] = {3, 6, 1, 7, 0, 5, 2, 4};
constant uint boxes[2][8] = {{9, 14, 2, 7, 11, 0, 5, 12}, {1, 8, 15, 4, 3, 13, 6, 10}};

uint shuffled(uint x) { return order[x & 7]; }

uint mixed(uint x, constant uint *keys, int round)
{
    constant uint *key = keys + round % 4;
    return (x << 3) ^ shuffled(x) ^ LOOK(x >> 4) ^ key[x & 7];
}

kernel void k(global const uint *src, constant uint *keys, global uint *out, int n)
{
    int i = get_global_id(0);
    if (i >= n)
        return;
    uint x = src[i];
    for (int round = 0; round < 10; round++)
        x = mixed(x, keys, round) + LOOK(x);
    out[i] = x;
}
