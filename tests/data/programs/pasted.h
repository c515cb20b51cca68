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
typedef struct context *cl_context;
typedef struct program *cl_program;
typedef struct device *cl_device_id;
typedef cl_ulong cl_command_queue_properties;
typedef struct { cl_uint order, type; } cl_image_format;
typedef struct { cl_uint image_type; size_t image_width, sides[5]; cl_uint counts[2]; cl_mem buffer; } cl_image_desc;

enum { CL_MEM_SIZE = 0x1102, CL_MEM_HOST_PTR, CL_MEM_ASSOCIATED_MEMOBJECT = 0x1107, CL_MEM_OFFSET };
enum { CL_QUEUE_CONTEXT = 0x1090, CL_QUEUE_DEVICE, CL_QUEUE_PROPERTIES = 0x1093 };
enum { CL_EVENT_COMMAND_QUEUE = 0x11D0, CL_EVENT_COMMAND_EXECUTION_STATUS = 0x11D3 };
enum { CL_IMAGE_WIDTH = 0x1114, CL_IMAGE_HEIGHT, CL_IMAGE_BUFFER = 0x1118, CL_DEVICE_IMAGE_MAX_BUFFER_SIZE = 0x1040 };
enum { CL_R = 0x10B0, CL_RGBA = 0x10B5, CL_MEM_OBJECT_IMAGE1D_BUFFER = 0x10F6 };
enum { CL_UNSIGNED_INT8 = 0x10DA, CL_UNSIGNED_INT16, CL_UNSIGNED_INT32 };
#define CL_MEM_READ_ONLY 4
#define CL_CALLBACK
#define CL_COMPLETE 0
#define CL_QUEUED 3
#define CL_MEM_READ_WRITE 1
#define CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE 1

cl_int clGetCommandQueueInfo(cl_command_queue, cl_uint, size_t, void *, size_t *);
cl_int clGetEventInfo(cl_event, cl_uint, size_t, void *, size_t *);
cl_mem clCreateBuffer(cl_context, cl_ulong, size_t, void *, cl_int *);
cl_mem clCreateImage(cl_context, cl_ulong, const cl_image_format *, const cl_image_desc *, void *, cl_int *);
cl_int clGetImageInfo(cl_mem, cl_uint, size_t, void *, size_t *);
cl_int clGetDeviceInfo(cl_device_id, cl_uint, size_t, void *, size_t *);
cl_kernel clCreateKernel(cl_program, const char *, cl_int *);
cl_int clSetEventCallback(cl_event, cl_int, void (*)(cl_event, cl_int, void *), void *);
cl_int clRetainEvent(cl_event);
cl_int clReleaseEvent(cl_event);
cl_int clReleaseKernel(cl_kernel);
cl_int clReleaseMemObject(cl_mem);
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

int held[2]; /* the buffers and kernels that are not released yet; the buffers ever made */
#define clCreateBuffer(...) (held[0]++, held[1]++, clCreateBuffer(__VA_ARGS__))
#define clCreateImage(...) (held[0]++, clCreateImage(__VA_ARGS__))
#define clReleaseMemObject(buffer) (held[0]--, clReleaseMemObject(buffer))
#define clCreateKernel(...) (held[0]++, clCreateKernel(__VA_ARGS__))
#define clReleaseKernel(kernel) (held[0]--, clReleaseKernel(kernel))
