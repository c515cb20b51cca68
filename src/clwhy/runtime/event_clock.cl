// One work-item's chain of steps that no compiler can merge. Many to a round, since some drivers
// end any loop after 65,535 rounds.

#define FOUR(step) step step step step

kernel void spin(global uint *out, uint a, uint b, int rounds)
{
    uint x = 0;
    for (int left = rounds; left > 0; left--) {
        FOUR(FOUR(FOUR(x = (x ^ a) * b;)))
    }
    *out = x;
}
