#include "markers.h"

#include "fetched.h"
#include "own_queues.h"

/* It has a reference of its own, since another thread may release the queue while it is marked. */
static struct queue {
    struct queue *next;
    handle handle, context;
    unsigned references;
} *queues;

_Atomic unsigned ended_queues;
static atomic_bool is_blind; /* to some queue */
static struct driver next;

/* A command is done only when its children are, so a queue on the device needs no marker. */
static handle adopted(handle made, handle context, handle device) {
    cl_ulong properties = 0;
    if (!made || (!ASK(clGetCommandQueueInfo, made, CL_QUEUE_PROPERTIES, properties) &&
                  properties & CL_QUEUE_ON_DEVICE))
        return made;
    struct queue *queue = has_markers(device) ? malloc(sizeof *queue) : NULL;
    if (!queue) {
        is_blind = true;
        return made;
    }
    next.clRetainCommandQueue(made);
    LOCK();
    *queue = (struct queue){queues, made, context, 1};
    queues = queue;
    UNLOCK();
    return made;
}

static handle create(handle context, handle device, cl_ulong properties, cl_int *status) {
    return adopted(next.clCreateCommandQueue(context, device, properties, status), context, device);
}

static handle create_with(handle context, handle device, const cl_ulong *properties,
                          cl_int *status) {
    handle made = next.clCreateCommandQueueWithProperties(context, device, properties, status);
    return adopted(made, context, device);
}

static struct queue **place_of(handle given) {
    struct queue **place = &queues;
    while (*place && (*place)->handle != given)
        place = &(*place)->next;
    return place;
}

static cl_int retain(handle given) {
    LOCK();
    struct queue *queue = *place_of(given);
    if (queue)
        queue->references++;
    UNLOCK();
    cl_int status = next.clRetainCommandQueue(given);
    if (!queue && !status) /* an event has led back to one that had ended */
        is_blind = true;
    return status;
}

static void let_go(handle given) {
    LOCK();
    struct queue **place = place_of(given),
                 *last = *place && !--(*place)->references ? *place : NULL;
    if (last) {
        *place = last->next;
        ended_queues++;
    }
    UNLOCK();
    if (last)
        next.clReleaseCommandQueue(given);
    free(last);
}

static cl_int release(handle given) {
    let_go(given);
    return next.clReleaseCommandQueue(given);
}

/* To be let go. 0 unless these are all. */
static cl_uint take_queues(handle context, handle *found, cl_uint most) {
    cl_uint count = 0;
    LOCK();
    for (struct queue *queue = queues; queue; queue = queue->next)
        count += queue->context == context;
    count = count <= most && !is_blind && !fetched.queues ? count : 0;
    for (struct queue *queue = queues; count && queue; queue = queue->next)
        if (queue->context == context) {
            queue->references++;
            *found++ = queue->handle;
        }
    UNLOCK();
    return count;
}

handle sole_queue_take(handle context) {
    handle queue;
    cl_ulong properties = CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE;
    if (!take_queues(context, &queue, 1))
        return NULL;
    ASK(clGetCommandQueueInfo, queue, CL_QUEUE_PROPERTIES, properties);
    if (!(properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE))
        return queue;
    let_go(queue);
    return NULL;
}

void sole_queue_return(handle queue) { let_go(queue); }

cl_uint mark_queues(handle context, handle markers[MOST_MARKERS]) {
    handle found[MOST_MARKERS];
    cl_uint count = take_queues(context, found, MOST_MARKERS), made = 0;
    bool covers = true;
    for (cl_uint at = 0; at < count; at++) {
        covers = covers && !next.clEnqueueMarkerWithWaitList(found[at], 0, NULL, &markers[at]);
        made += covers;
        covers = covers && !next.clFlush(found[at]);
        let_go(found[at]);
    }
    while (!covers && made)
        next.clReleaseEvent(markers[--made]);
    return made;
}

void markers_start(struct driver *table) {
    fetched_start(table);
    next = *table;
    table->clCreateCommandQueue = create;
    table->clCreateCommandQueueWithProperties = create_with;
    table->clRetainCommandQueue = retain;
    table->clReleaseCommandQueue = release;
}
