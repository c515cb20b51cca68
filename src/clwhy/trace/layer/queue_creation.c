/* Makes each queue with profiling, and the program is not shown that unless it asked. */
#include "calls.h"
#include "clocks.h"
#include "extensions.h"
#include "log.h"
#include "objects.h"
#include "queues.h"
#include "state.h"
#include "timing.h"

static void note_device(handle device, unsigned id) {
    char name[256] = "", version[256] = "";
    handle platform = NULL, parent = NULL;
    cl_ulong type = 0;
    cl_uint unified = 0;
    ASK(clGetDeviceInfo, device, CL_DEVICE_NAME, name);
    ASK(clGetDeviceInfo, device, CL_DEVICE_TYPE, type);
    ASK(clGetDeviceInfo, device, CL_DEVICE_HOST_UNIFIED_MEMORY, unified);
    ASK(clGetDeviceInfo, device, CL_DEVICE_PARENT_DEVICE, parent);
    if (ASK(clGetDeviceInfo, device, CL_DEVICE_PLATFORM, platform) == CL_SUCCESS)
        ASK(clGetPlatformInfo, platform, CL_PLATFORM_VERSION, version);
    struct note note;
    if (!note_begin(&note, "device"))
        return;
    note_number(&note, "id", id);
    note_string(&note, "name", name);
    note_string(&note, "platform_version", version);
    note_number(&note, "type", type);
    note_number(&note, "unified", unified);
    note_number(&note, "is_part", parent != NULL);
    note_end(&note);
}

static unsigned device_number(handle device) {
    static handle devices[MOST_DEVICES];
    unsigned id = 0;
    LOCK();
    while (id + 1 < MOST_DEVICES && devices[id] && devices[id] != device)
        id++;
    devices[id] = device;
    UNLOCK();
    note_device(device, id);
    return id;
}

/* A queue may be released while it is busy. Its events would keep it alive in the driver. */
static void harvest_released(void) {
    for (struct queue *queue = all_queues; queue; queue = queue->next)
        if (!queue->handle)
            harvest(queue);
}

static struct queue *free_queue(handle made) {
    static uint32_t ids;
    harvest_released();
    LOCK();
    struct queue *queue = all_queues;
    while (queue && (queue->handle || queue->head != queue->tail))
        queue = queue->next;
    if (!queue && (queue = calloc(1, sizeof *queue))) {
        pthread_mutex_init(&queue->harvesting, NULL);
        queue->next = all_queues;
        all_queues = queue;
    }
    if (queue) {
        queue->handle = made;
        queue->id = ++ids;
    }
    UNLOCK();
    return queue;
}

static void at_exit(void) {
    log_clock_reads();
    harvest_all();
}

/* Handlers run in reverse, so one set this late runs while the driver is still whole. */
static void watch_exit(void) { atexit(at_exit); }

static struct queue *adopt(struct call *call, handle made, handle device, cl_ulong asked) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    struct object *object = object_created(call, made, QUEUE);
    struct queue *queue = object && !(asked & CL_QUEUE_ON_DEVICE) ? free_queue(made) : NULL;
    if (!queue)
        return NULL;
    pthread_once(&once, watch_exit);
    ignore_clock_reads_by_driver_of(made);
    queue->device = device;
    queue->in_order = !(asked & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
    queue->hides_profiling = !(asked & CL_QUEUE_PROFILING_ENABLE);
    queue->property_count = 0;
    object->queue = queue;
    call->record.queue = queue->id;
    call->record.detail = asked;
    call->record.code = device_number(device);
    return queue;
}

handle hook_clCreateCommandQueue(handle context, handle device, cl_ulong asked,
                                 cl_int *status_out) {
    struct call call;
    cl_int status;
    call_begin(&call, CALL_clCreateCommandQueue);
    cl_ulong profiled = asked | CL_QUEUE_PROFILING_ENABLE;
    handle made = driver.clCreateCommandQueue(context, device, profiled, &status);
    if (!made)
        made = driver.clCreateCommandQueue(context, device, asked, &status);
    adopt(&call, made, device, asked);
    return creation_end(&call, made, status, status_out);
}

typedef type_of_clCreateCommandQueueWithPropertiesKHR creator;

static handle with_properties(creator create, int number, handle context, handle device,
                              const cl_ulong *given, cl_int *status_out) {
    struct call call;
    cl_int status;
    cl_ulong asked = 0, profiled[MOST_PROPERTIES + 2] = {CL_QUEUE_PROPERTIES};
    size_t count = 0, copied = 2;
    call_begin(&call, number);
    for (; given && given[count] && count + 3 <= MOST_PROPERTIES; count += 2) {
        if (given[count] == CL_QUEUE_PROPERTIES) {
            asked = given[count + 1];
        } else {
            profiled[copied++] = given[count];
            profiled[copied++] = given[count + 1];
        }
    }
    profiled[1] = asked | CL_QUEUE_PROFILING_ENABLE;
    bool whole = !given || !given[count];
    handle made = NULL;
    if (whole && !(asked & (CL_QUEUE_ON_DEVICE | CL_QUEUE_PROFILING_ENABLE)))
        made = create(context, device, profiled, &status);
    if (!made)
        made = create(context, device, given, &status);
    struct queue *queue = adopt(&call, made, device, asked);
    if (queue && given && whole) {
        queue->property_count = count + 1;
        memcpy(queue->properties, given, (count + 1) * sizeof *given);
    }
    return creation_end(&call, made, status, status_out);
}

handle hook_clCreateCommandQueueWithProperties(handle context, handle device,
                                               const cl_ulong *given, cl_int *status_out) {
    return with_properties(driver.clCreateCommandQueueWithProperties,
                           CALL_clCreateCommandQueueWithProperties, context, device, given,
                           status_out);
}

handle hook_clCreateCommandQueueWithPropertiesKHR(creator create, handle context, handle device,
                                                  const cl_ulong *given, cl_int *status_out) {
    return with_properties(create, CALL_clCreateCommandQueueWithPropertiesKHR, context, device,
                           given, status_out);
}

cl_int hook_clGetCommandQueueInfo(handle asked, QUERY) {
    struct queue *queue = queue_of(asked);
    bool hides = queue && queue->hides_profiling;
    if (hides && what == CL_QUEUE_PROPERTIES_ARRAY &&
        driver.clGetCommandQueueInfo(asked, what, 0, NULL, &(size_t){0}) == CL_SUCCESS) {
        size_t needed = queue->property_count * sizeof(cl_ulong);
        if (value && size < needed)
            return CL_INVALID_VALUE;
        if (value)
            memcpy(value, queue->properties, needed);
        if (size_out)
            *size_out = needed;
        return CL_SUCCESS;
    }
    cl_int status = driver.clGetCommandQueueInfo(asked, what, size, value, size_out);
    if (hides && what == CL_QUEUE_PROPERTIES && value && status == CL_SUCCESS)
        *(cl_ulong *)value &= ~(cl_ulong)CL_QUEUE_PROFILING_ENABLE;
    return status;
}
