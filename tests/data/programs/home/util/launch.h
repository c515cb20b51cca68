#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#define SET(kernel, at, value) clSetKernelArg(kernel, at, sizeof value, &value)

void launch(cl_command_queue queue, cl_kernel kernel, size_t items, size_t group);
cl_int set_bytes(cl_kernel kernel, cl_uint at, size_t size, const void *value);
void shorten(cl_kernel kernel, int n);
