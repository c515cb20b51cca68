#include "scratch.h"

#include "below.h"
#include "table.h"

static struct table ordered; /* the serial numbers of in-order queues: addresses come back */

/* OpenCL frees a buffer once its launches are done. */
void scratch_clear(struct scratch *set) {
    for (size_t at = 0; at < MOST_ADDED; at++) {
        if (set->buffers[at])
            below.clReleaseMemObject(set->buffers[at]);
        set->buffers[at] = NULL;
        set->bytes[at] = 0;
    }
    if (set->last)
        below.clReleaseEvent(set->last);
    set->serial = set->last = NULL;
}

void scratch_give_back(struct scratch *set) {
    atomic_store_explicit(&set->is_taken, false, memory_order_release);
}

static bool is_idle(struct scratch *set) {
    if (set->serial && set->serial != table_get(&ordered, set->queue))
        scratch_clear(set);
    cl_int status = set->serial || set->last ? 1 : CL_COMPLETE;
    if (set->last)
        GET(status, clGetEventInfo, set->last, CL_EVENT_COMMAND_EXECUTION_STATUS);
    return status == CL_COMPLETE;
}

static struct scratch *take_other(struct scratch *sets) {
    static _Atomic unsigned turn;
    struct scratch *set;
    for (set = sets; set < sets + SCRATCH_SETS; set++) {
        if (atomic_exchange(&set->is_taken, true))
            continue;
        if (is_idle(set))
            return set;
        scratch_give_back(set);
    }
    set = &sets[turn++ % SCRATCH_SETS];
    if (atomic_exchange(&set->is_taken, true))
        return NULL;
    scratch_clear(set);
    return set;
}

static struct scratch *take(struct scratch *sets, handle queue) {
    void *serial = table_get(&ordered, queue);
    struct scratch *set;
    for (set = sets; serial && set < sets + SCRATCH_SETS; set++) {
        if (set->serial != serial || atomic_exchange(&set->is_taken, true))
            continue;
        if (set->serial == serial)
            return set;
        scratch_give_back(set);
    }
    if (!(set = take_other(sets)))
        return NULL;
    if (set->last)
        below.clReleaseEvent(set->last);
    set->last = NULL;
    set->queue = queue;
    set->serial = serial;
    return set;
}

struct scratch *scratch_take(struct scratch *sets, handle context, handle queue, sizes bytes,
                             size_t count) {
    struct scratch *set = take(sets, queue);
    for (size_t at = 0; set && at < count; at++) {
        if (set->bytes[at] >= bytes[at])
            continue;
        if (set->buffers[at])
            below.clReleaseMemObject(set->buffers[at]);
        set->buffers[at] = below.clCreateBuffer(context, CL_MEM_READ_WRITE, bytes[at], NULL, NULL);
        set->bytes[at] = set->buffers[at] ? bytes[at] : 0;
        if (!set->buffers[at]) {
            scratch_give_back(set);
            return NULL;
        }
    }
    return set;
}

static handle adopted(handle queue) {
    static _Atomic uintptr_t count;
    cl_ulong properties;
    if (queue && !GET(properties, clGetCommandQueueInfo, queue, CL_QUEUE_PROPERTIES) &&
        !(properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE))
        table_add(&ordered, queue, (void *)++count);
    return queue;
}

static handle create(handle context, handle device, cl_ulong properties, cl_int *status) {
    return adopted(below.clCreateCommandQueue(context, device, properties, status));
}

static handle create_with_properties(handle context, handle device, const cl_ulong *properties,
                                     cl_int *status) {
    return adopted(below.clCreateCommandQueueWithProperties(context, device, properties, status));
}

static cl_int retain(handle queue) {
    table_retain(&ordered, queue);
    return below.clRetainCommandQueue(queue);
}

static cl_int release(handle queue) {
    table_release(&ordered, queue);
    return below.clReleaseCommandQueue(queue);
}

void scratch_start(struct driver *table) {
    table->clCreateCommandQueue = create;
    table->clCreateCommandQueueWithProperties = create_with_properties;
    table->clRetainCommandQueue = retain;
    table->clReleaseCommandQueue = release;
}
