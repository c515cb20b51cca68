// Neighbours read words `stride` apart. Where there are no neighbours, GROUP is 1, and it is the
// successive loads of one work-item that lie so far apart.

kernel void NAME(global const uint *data, global uint *out, uint stride, uint loads)
{
    size_t at = (get_group_id(0) * loads * GROUP + get_local_id(0)) * stride;
    uint sum = 0;
    for (uint left = loads; left > 0; left -= 8) {
        TIMES(8, sum += data[at]; at += GROUP * stride;)
    }
    out[get_global_id(0)] = sum;
}
