/* Launches through a wrapper in another file. A second argument takes a path that sets `n` anew. */
#include "util/launch.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define zeros 0 /* the fixes' code has such a name */

int main(int argc, char **argv)
{
    static char text[1 << 16];
    const char *source = text;
    int n = atoi(argv[1]), sum = zeros;
    float *data = calloc(n, sizeof *data);
    cl_platform_id platforms[8];
    cl_device_id device = NULL;
    cl_uint count;
    clGetPlatformIDs(8, platforms, &count);
    for (cl_uint at = 0; at < count && !device; at++)
        clGetDeviceIDs(platforms[at], CL_DEVICE_TYPE_CPU, 1, &device, NULL);
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, NULL);
    if (!fread(text, 1, sizeof text - 1, fopen("kernels.cl", "r")))
        return 1;
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    clBuildProgram(program, 0, NULL, "", NULL, NULL);
    for (int i = 0; i < n; i++)
        data[i] = i % 17;
    cl_mem x = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, n * sizeof *data, data, NULL);
    cl_mem y = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, n * sizeof *data, data, NULL);
    cl_mem result = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof sum, &sum, NULL);
    for (int round = 0; round < 3; round++) {
        cl_kernel smooth = clCreateKernel(program, "smooth", NULL);
        cl_kernel total = clCreateKernel(program, "total", NULL);
        SET(smooth, 0, x), SET(smooth, 1, y), SET(smooth, 2, n);
        if (argc > 2)
            shorten(smooth, n / 2);
        launch(queue, smooth, n, 0);
        SET(total, 0, y), SET(total, 1, result);
        set_bytes(total, 2, sizeof n, &n);
        launch(queue, total, 8, 8);
        clReleaseKernel(smooth);
        clReleaseKernel(total);
    }
    clEnqueueReadBuffer(queue, y, CL_TRUE, 0, n * sizeof *data, data, 0, NULL, NULL);
    clEnqueueReadBuffer(queue, result, CL_TRUE, 0, sizeof sum, &sum, 0, NULL, NULL);
    for (int i = 0; i < n; i++)
        printf("%g ", data[i]);
    printf("%d\n", sum);
    free(data);
    /* It fails while the program has kernels. A driver may let go of them a little late. */
    for (int tries = 0; argc > 2 && clBuildProgram(program, 0, NULL, "", NULL, NULL); usleep(10000))
        if (++tries == 1000)
            return 1;
    return 0;
}
