/* A layer that makes a CPU look like a card, which is slow to allocate. With CARD_BUFFERS, it has
 * room for so many buffers. */
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "../../../src/clwhy/trace/layer/opencl.h"

static struct driver next;
static void *hooks[DISPATCH_SLOTS];
static atomic_int buffers;

static cl_int device_info(handle device, QUERY) {
    cl_int status = next.clGetDeviceInfo(device, what, size, value, size_out);
    if (value && what == CL_DEVICE_TYPE)
        *(cl_ulong *)value = 4;
    if (value && what == CL_DEVICE_HOST_UNIFIED_MEMORY)
        *(cl_uint *)value = 0;
    return status;
}

static handle create(handle context, cl_ulong flags, size_t size, void *data, cl_int *status) {
    if (getenv("CARD_BUFFERS") && buffers >= atoi(getenv("CARD_BUFFERS")))
        return status && (*status = CL_MEM_OBJECT_ALLOCATION_FAILURE), NULL;
    buffers++;
    usleep(100);
    return next.clCreateBuffer(context, flags, size, data, status);
}

static cl_int release(handle buffer) { return buffers--, next.clReleaseMemObject(buffer); }

cl_int clGetLayerInfo(QUERY) {
    if (what == CL_LAYER_API_VERSION && value)
        *(cl_uint *)value = CL_LAYER_API_VERSION_100;
    return what == CL_LAYER_API_VERSION ? CL_SUCCESS : CL_INVALID_VALUE;
}

cl_int clInitLayer(cl_uint count, void *const *table, cl_uint *count_out, void *const **out) {
#define TAKE(slot, result, name, parameters) next.name = slot < count ? table[slot] : NULL;
    HOOKED_CALLS(TAKE) QUERIES(TAKE)
    hooks[3] = device_info;
    hooks[CALL_clCreateBuffer] = create;
    hooks[CALL_clReleaseMemObject] = release;
    *count_out = count < DISPATCH_SLOTS ? count : DISPATCH_SLOTS;
    *out = hooks;
    return CL_SUCCESS;
}

cl_int clInitLayerWithProperties(cl_uint count, void *const *table, cl_uint *count_out,
                                 void *const **out, const void *properties) {
    return clInitLayer(count, table, count_out, out);
}

cl_int clDeinitLayer(void) { return CL_SUCCESS; }
