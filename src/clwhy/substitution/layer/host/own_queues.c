#include "own_queues.h"

#include "callbacks.h"

static void discard(struct item *item) {
    driver.clReleaseCommandQueue(((struct own_queue *)item)->handle);
    free(item);
}

static struct shelf queues = {discard, 64};

handle only_device_of(handle context) {
    handle device = NULL;
    size_t size = 0;
    driver.clGetContextInfo(context, CL_CONTEXT_DEVICES, sizeof device, &device, &size);
    return size == sizeof device ? device : NULL;
}

bool has_own_memory(handle device) {
    cl_ulong type = CL_DEVICE_TYPE_CPU;
    cl_uint is_unified = true;
    ASK(clGetDeviceInfo, device, CL_DEVICE_TYPE, type);
    ASK(clGetDeviceInfo, device, CL_DEVICE_HOST_UNIFIED_MEMORY, is_unified);
    return !(type & CL_DEVICE_TYPE_CPU) && !is_unified;
}

bool has_markers(handle device) {
    char version[256] = "";
    ASK(clGetDeviceInfo, device, CL_DEVICE_VERSION, version);
    return strcmp(version, "OpenCL 1.2") >= 0;
}

struct own_queue *own_queue_take(handle context, enum purpose purpose) {
    struct own_queue *queue = shelf_take(&queues, context, purpose);
    if (queue || is_in_callback() || !(queue = malloc(sizeof *queue)))
        return queue;
    handle made = driver.clCreateCommandQueue(context, only_device_of(context), 0, NULL);
    *queue = (struct own_queue){{.context = context, .key = purpose}, made};
    if (made)
        return queue;
    free(queue);
    return NULL;
}

void own_queue_return(struct own_queue *queue) { shelf_put(&queues, &queue->item, false); }

bool write_at_once(const struct driver *through, handle context, handle buffer, size_t size,
                   void *data) {
    struct own_queue *queue = is_in_callback() ? NULL : own_queue_take(context, FOR_WRITES);
    if (!queue)
        return false;
    bool is_written =
        !through->clEnqueueWriteBuffer(queue->handle, buffer, true, 0, size, data, 0, NULL, NULL) &&
        !through->clFinish(queue->handle);
    own_queue_return(queue);
    return is_written;
}

void own_queues_start(struct driver *table) {
    callbacks_start(table);
    shelf_open(&queues, table);
}
