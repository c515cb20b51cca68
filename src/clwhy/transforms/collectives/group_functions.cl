// of_group
static inline $T $name($T value, $local $T *parts, uint lane)
{
	parts[lane] = value;
	barrier(CLK_LOCAL_MEM_FENCE);
	for (uint gap = $half; gap > 0; gap /= 2) {
		if (lane < gap$in_group)
			parts[lane] = $combined;
		barrier(CLK_LOCAL_MEM_FENCE);
	}
	value = parts[0];
	barrier(CLK_LOCAL_MEM_FENCE);
	return value;
}

// before
/* Of the values of all lower lanes. Lane 0 gets `start`. */
static inline $T $name($T value, $T start, $local $T *parts, uint lane)
{
	parts[lane] = value;
	barrier(CLK_LOCAL_MEM_FENCE);
	for (uint gap = 1; gap < $count; gap *= 2) {
		if (lane >= gap)
			value = $combined;
		barrier(CLK_LOCAL_MEM_FENCE);
		parts[lane] = value;
		barrier(CLK_LOCAL_MEM_FENCE);
	}
	value = lane > 0 ? parts[lane - 1] : start;
	barrier(CLK_LOCAL_MEM_FENCE);
	return value;
}

// linked
/* What the runs of all lower lanes leave. A run's link is $meaning. Lane 0 gets `start`. */
static inline $T $name($T value, $L link, $T start, $local $T *parts, $local $L *links, uint lane)
{
	parts[lane] = value;
	links[lane] = link;
	barrier(CLK_LOCAL_MEM_FENCE);
	for (uint gap = 1; gap < $count; gap *= 2) {
		if (lane >= gap) {
			value = $combined;
			link $chained= links[lane - gap];
		}
		barrier(CLK_LOCAL_MEM_FENCE);
		parts[lane] = value;
		links[lane] = link;
		barrier(CLK_LOCAL_MEM_FENCE);
	}
	value = lane > 0 ? parts[lane - 1] : start;
	barrier(CLK_LOCAL_MEM_FENCE);
	return value;
}

// from_lane
static inline $T $name($T value, uint owner, $local $T *parts, uint lane)
{
	if (lane == owner)
		parts[0] = value;
	barrier(CLK_LOCAL_MEM_FENCE);
	value = parts[0];
	barrier(CLK_LOCAL_MEM_FENCE);
	return value;
}

// by_sub_groups
static inline $T $name($T value, $local $T *parts)
{
#ifdef $macro
	value = sub_group_reduce_$builtin(value);
	if (get_sub_group_local_id() == 0)
		parts[get_sub_group_id()] = value;
	barrier(CLK_LOCAL_MEM_FENCE);
	value = parts[0];
	for (uint at = 1; at < get_num_sub_groups(); at++)
		value = $combined;
	barrier(CLK_LOCAL_MEM_FENCE);
#endif
	return value;
}
