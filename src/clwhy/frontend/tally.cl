/* Counts calls of enqueue_kernel: those that succeed, those that fail, and those that fail with
   nobody looking. The last word holds the code of one failure. */
volatile global uint _cw_tally[4];

int _cw_enqueued(int ignored, int status)
{
    atomic_inc(_cw_tally + (status != 0));
    if (status) {
        atomic_add(_cw_tally + 2, (uint)ignored);
        _cw_tally[3] = (uint)status;
    }
    return status;
}

kernel void _cw_read_tally(global uint *out)
{
    for (int at = 0; at < 4; at++)
        out[at] = atomic_xchg(_cw_tally + at, 0u);
}
