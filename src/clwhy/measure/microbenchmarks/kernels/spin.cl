// One chain of instructions that each take one cycle on a CPU, and that no compiler can merge.

kernel void NAME(global uint *out, uint a, uint b, int rounds)
{
    uint x = 0;
    for (int left = rounds; left > 0; left--) {
        TIMES(STEPS, x = (x ^ a) + b;)
    }
    *out = x;
}
