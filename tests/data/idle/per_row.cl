kernel void k(global const float *x, global float *y, int d) { if (get_local_id(0) < d) y[get_group_id(0) * d + get_local_id(0)] += get_num_groups(0); }
