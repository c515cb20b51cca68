/* Signs one work-item in. roll[0] counts repeats, roll[1] ids outside the launch, roll[2..4] hold
   the group's shape, and one bit for each work-item follows. */
void _cw_sign_in(global uint *roll, size_t x, size_t y, size_t z)
{
    if (x >= _CW_SIZE_X || y >= _CW_SIZE_Y || z >= _CW_SIZE_Z) {
        atomic_inc(roll + 1);
        return;
    }
    size_t item = x + _CW_SIZE_X * (y + _CW_SIZE_Y * z);
    uint bit = 1u << (item % 32);
    if (atomic_or(roll + 5 + item / 32, bit) & bit)
        atomic_inc(roll);
    for (uint d = 0; d < 3; d++)
        if (roll[2 + d] < get_local_size(d))
            atomic_max(roll + 2 + d, (uint)get_local_size(d));
}
