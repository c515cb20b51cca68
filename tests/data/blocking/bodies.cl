// Gravity, with a tile of bodies that the host sizes.
float3 pull(float4 on, float4 by, float softening)
{
    float3 r = by.xyz - on.xyz;
    float inverse = rsqrt(r.x * r.x + r.y * r.y + r.z * r.z + softening);
    return r * (by.w * inverse * inverse * inverse);
}

kernel void k(global const float4 *bodies, global float4 *forces, local float4 *cache, uint n,
              float softening)
{
	uint me = get_global_id(0), lane = get_local_id(0), size = get_local_size(0);
	float4 own = bodies[min(me, n - 1)];
	float3 sum = {0.0f, 0.0f, 0.0f};
	uint first = 0, j;

	do {
		cache[lane] = first + lane < n ? bodies[first + lane] : (float4)(0.0f);
		barrier(CLK_LOCAL_MEM_FENCE);
		for (j = 0; j < size; j++)
			sum += pull(own, cache[j], softening);
		barrier(CLK_LOCAL_MEM_FENCE);
		first += size;
	} while (first < n);

	if (me < n)
		forces[me] = (float4)(sum, 0.0f);
}
