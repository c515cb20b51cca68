/* A product in the manner of the vendors' samples: the loop walks both matrices by offset. */
#define BLOCK 16
#define AS(i, j) As[j + i * BLOCK]
#define BS(i, j) Bs[j + i * BLOCK]

__kernel void k(__global float *C, __global const float *A, __global const float *B,
                __local float *As, __local float *Bs, int wA, int wB)
{
    int bx = get_group_id(0);
    int by = get_group_id(1);
    int tx = get_local_id(0);
    int ty = get_local_id(1);

    int aBegin = wA * BLOCK * by;
    int aEnd = aBegin + wA - 1;
    int bBegin = BLOCK * bx;
    float Csub = 0.0f;

    for (int a = aBegin, b = bBegin; a <= aEnd; a += BLOCK, b += BLOCK * wB)
    {
        AS(ty, tx) = A[a + wA * ty + tx];
        BS(ty, tx) = B[b + wB * ty + tx];
        barrier(CLK_LOCAL_MEM_FENCE);

        #pragma unroll
        for (int i = 0; i < BLOCK; ++i)
            Csub += AS(ty, i) * BS(i, tx);
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    C[get_global_id(1) * get_global_size(0) + get_global_id(0)] = Csub;
}
