/* Marks one work-item. marks[0] counts repeats, marks[1] ids outside the launch, marks[2..4] hold
   the group's shape, and one bit for each work-item follows. */
void _cw_mark_item(global uint *marks, size_t x, size_t y, size_t z)
{
    if (x >= _CW_SIZE_X || y >= _CW_SIZE_Y || z >= _CW_SIZE_Z) {
        atomic_inc(marks + 1);
        return;
    }
    size_t item = x + _CW_SIZE_X * (y + _CW_SIZE_Y * z);
    uint bit = 1u << (item % 32);
    if (atomic_or(marks + 5 + item / 32, bit) & bit)
        atomic_inc(marks);
    for (uint d = 0; d < 3; d++)
        if (marks[2 + d] < get_local_size(d))
            atomic_max(marks + 2 + d, (uint)get_local_size(d));
}
