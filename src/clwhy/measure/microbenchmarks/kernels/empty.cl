// Does nothing, but for the last work-item, which shows that the launch reached its end.

kernel void NAME(global uint *out)
{
    if (get_global_id(0) + 1 == get_global_size(0))
        *out = get_global_size(0);
}
