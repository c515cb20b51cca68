/* What a fix's printed C needs of OpenCL, for C and C++. It notes each launch for the tests. */
#include <stddef.h>
#include <stdint.h>

typedef int8_t cl_char;
typedef uint8_t cl_uchar;
typedef int16_t cl_short;
typedef uint16_t cl_ushort;
typedef int32_t cl_int;
typedef uint32_t cl_uint;
typedef int64_t cl_long;
typedef uint64_t cl_ulong;
typedef float cl_float;
typedef double cl_double;
typedef struct queue *cl_command_queue;
typedef struct kernel *cl_kernel;
typedef struct memory *cl_mem;
typedef struct event *cl_event;

enum { CL_MEM_SIZE = 0x1102, CL_MEM_HOST_PTR, CL_MEM_ASSOCIATED_MEMOBJECT = 0x1107, CL_MEM_OFFSET };

cl_int clGetMemObjectInfo(cl_mem, cl_uint, size_t, void *, size_t *);
cl_int clSetKernelArg(cl_kernel, cl_uint, size_t, const void *);
cl_int clEnqueueNDRangeKernel(cl_command_queue, cl_kernel, cl_uint, const size_t *, const size_t *,
                              const size_t *, cl_uint, const cl_event *, cl_event *);

size_t launched[10]; /* the dimensions, then three each of global size, local size and offset */

static cl_int noted(cl_command_queue queue, cl_kernel kernel, cl_uint count, const size_t *offset,
                    const size_t *global, const size_t *local, cl_uint waits, const cl_event *list,
                    cl_event *event) {
    launched[0] = count;
    for (cl_uint d = 0; d < count; d++) {
        launched[1 + d] = global[d];
        launched[4 + d] = local ? local[d] : 0;
        launched[7 + d] = offset ? offset[d] : 0;
    }
    return clEnqueueNDRangeKernel(queue, kernel, count, offset, global, local, waits, list, event);
}
#define clEnqueueNDRangeKernel noted
