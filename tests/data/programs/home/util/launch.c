#ifdef UNUSED
#include <unused.h>
#else
#include "launch.h"
#endif

void launch(cl_command_queue queue, cl_kernel kernel, size_t items, size_t group)
{
    // No group leaves it to the driver.
    clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items,
                           group ? &group : NULL, 0, NULL, NULL);
}

/* With -O2 it leaves no frame. */
cl_int set_bytes(cl_kernel kernel, cl_uint at, size_t size, const void *value)
{
    return clSetKernelArg(kernel, at, size, value);
}
