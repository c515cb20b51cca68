// NVIDIA only: waits until the multiprocessor's own counter has advanced by `cycles`.

kernel void NAME(global uint *out, uint cycles)
{
    uint start, now;
    asm volatile("mov.u32 %0, %%clock;" : "=r"(start));
    do {
        asm volatile("mov.u32 %0, %%clock;" : "=r"(now));
    } while (now - start < cycles);
    *out = now - start;
}
