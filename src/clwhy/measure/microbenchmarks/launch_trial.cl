/* Stands in for a kernel that is not at hand: it only claims the same local memory. */
kernel void stand_in(global uint *out, local uchar *scratch)
{
    if (get_local_id(0) + get_local_id(1) + get_local_id(2) == 0) {
        scratch[0] = 1;
        out[0] = scratch[0];
    }
}
