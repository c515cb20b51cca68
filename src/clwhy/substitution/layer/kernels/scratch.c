#include "scratch.h"

#include "below.h"

/* OpenCL frees a buffer once its launches are done. */
void scratch_clear(struct scratch *scratch) {
    for (size_t at = 0; at < MOST_ADDED; at++)
        if (scratch->buffers[at])
            below.clReleaseMemObject(scratch->buffers[at]);
    if (scratch->last)
        below.clReleaseEvent(scratch->last);
    *scratch = (struct scratch){0};
}

static bool is_idle(const struct scratch *set) {
    cl_int status = set->queue || set->last ? 1 : CL_COMPLETE;
    if (set->last)
        GET(status, clGetEventInfo, set->last, CL_EVENT_COMMAND_EXECUTION_STATUS);
    return status == CL_COMPLETE;
}

static struct scratch *free_set(struct scratch *sets, handle queue) {
    static _Atomic unsigned turn;
    unsigned releases = releases_at(queue);
    cl_ulong properties;
    struct scratch *set, *end = sets + SCRATCH_SETS;
    for (set = sets; set < end; set++)
        if (set->queue == queue && set->releases == releases)
            return set;
    if (GET(properties, clGetCommandQueueInfo, queue, CL_QUEUE_PROPERTIES))
        return NULL;
    for (set = sets; set < end && !is_idle(set);)
        set++;
    if (set == end)
        scratch_clear(set = &sets[turn++ % SCRATCH_SETS]);
    if (set->last)
        below.clReleaseEvent(set->last);
    set->last = NULL;
    set->queue = properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE ? NULL : queue;
    set->releases = releases;
    return set;
}

struct scratch *scratch_for(struct scratch *sets, handle context, handle queue, sizes bytes,
                            size_t count) {
    struct scratch *set = free_set(sets, queue);
    for (size_t at = 0; set && at < count; at++) {
        if (set->bytes[at] >= bytes[at])
            continue;
        if (set->buffers[at])
            below.clReleaseMemObject(set->buffers[at]);
        set->buffers[at] = below.clCreateBuffer(context, CL_MEM_READ_WRITE, bytes[at], NULL, NULL);
        set->bytes[at] = set->buffers[at] ? bytes[at] : 0;
        set = set->buffers[at] ? set : NULL;
    }
    return set;
}
