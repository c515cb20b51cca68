#ifdef UNUSED
#include <unused.h>
#else
#include "launch.h"
#endif

void launch(cl_command_queue queue, cl_kernel kernel, size_t items, size_t group)
{
    clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items,
                           group ? &group : NULL, 0, NULL, NULL);
}
