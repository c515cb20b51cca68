/* Each call that could tell that launches are held back sends them on first. */
#include "observers.h"

#include "../host/ending.h"
#include "named.h"
#include "stand_ins.h"

static struct driver next;
static cl_int (*send_held_ahead_of)(handle queue);
static bool (*are_held)(void);

static cl_int begin(struct awaited *awaited, handle queue, cl_uint waits, const handle *wait_list) {
    cl_int status = send_held_ahead_of(queue);
    return status ? status : awaited_open(awaited, waits, wait_list);
}

/* The body of a hook, whose call is to wait for `awaited.list`. */
#define BEHIND_THEM(queue, call) \
    struct awaited awaited; \
    cl_int status = begin(&awaited, queue, waits, wait_list); \
    return status ? status : awaited_close(&awaited, call)

#define COMMAND(name, ...) \
    static cl_int on_##name(handle queue, NAMED(PARAMETER, __VA_ARGS__), EVENTS) { \
        BEHIND_THEM(queue, \
                    next.name(queue, NAMED(ARGUMENT, __VA_ARGS__), waits, awaited.list, event)); \
    }
COMMANDS(COMMAND)

#define MAP(name, ...) \
    static void *on_##name(handle queue, NAMED(PARAMETER, __VA_ARGS__), EVENTS, cl_int *out) { \
        struct awaited awaited; \
        cl_int status = begin(&awaited, queue, waits, wait_list); \
        if (status && out) \
            *out = status; \
        if (status) \
            return NULL; \
        void *host = \
            next.name(queue, NAMED(ARGUMENT, __VA_ARGS__), waits, awaited.list, event, out); \
        awaited_close(&awaited, status); \
        return host; \
    }
#define MAPS(X) \
    X(clEnqueueMapBuffer, handle, cl_uint, cl_ulong, size_t, size_t) \
    X(clEnqueueMapImage, handle, cl_uint, cl_ulong, sizes, sizes, size_t *, size_t *)
MAPS(MAP)

#define ON_QUEUE(name) \
    static cl_int on_##name(handle queue) { \
        cl_int late = send_held_ahead_of(queue), status = next.name(queue); \
        return late ? late : status; \
    }
#define ON_QUEUES(X) X(clFlush) X(clFinish) X(clEnqueueBarrier)
ON_QUEUES(ON_QUEUE)
ON_QUEUE(clReleaseCommandQueue)

/* At the exit, what is held stays so unless it is asked for, and keeps what it needs. */
static cl_int release_queue(handle queue) {
    return is_ending && are_held() ? CL_SUCCESS : on_clReleaseCommandQueue(queue);
}

static cl_int marker(handle queue, EVENTS) {
    BEHIND_THEM(queue, next.clEnqueueMarkerWithWaitList(queue, waits, awaited.list, event));
}

static cl_int barrier(handle queue, EVENTS) {
    BEHIND_THEM(queue, next.clEnqueueBarrierWithWaitList(queue, waits, awaited.list, event));
}

static cl_int old_marker(handle queue, handle *event) {
    cl_int status = send_held_ahead_of(queue);
    return status ? status : next.clEnqueueMarker(queue, event);
}

static cl_int old_barrier(handle queue, cl_uint waits, const handle *wait_list) {
    BEHIND_THEM(queue, next.clEnqueueWaitForEvents(queue, waits, awaited.list));
}

/* A wait flushes its events' queues, with what came after them. */
static cl_int wait_for_events(cl_uint waits, const handle *wait_list) {
    BEHIND_THEM(waits && wait_list ? queue_of_event(*wait_list) : NULL,
                next.clWaitForEvents(waits, awaited.list));
}

/* Nothing tells which arguments are samplers, so none is retained. */
static cl_int release_sampler(handle sampler) {
    if (is_ending && are_held())
        return CL_SUCCESS;
    send_held_ahead_of(NULL);
    return next.clReleaseSampler(sampler);
}

/* A held launch holds its kernel, and a program with kernels cannot be built again. */
static cl_int build(handle program, cl_uint count, const handle *devices, const char *options,
                    void *notify, void *data) {
    send_held_ahead_of(NULL);
    return next.clBuildProgram(program, count, devices, options, notify, data);
}

void observers_start(struct driver *table, cl_int (*send)(handle queue), bool (*any_held)(void)) {
    are_held = any_held;
    send_held_ahead_of = send;
    next = *table;
#define PUT_IN(name, ...) table->name = on_##name;
    COMMANDS(PUT_IN)
    MAPS(PUT_IN)
    ON_QUEUES(PUT_IN)
    table->clEnqueueMarkerWithWaitList = marker;
    table->clEnqueueBarrierWithWaitList = barrier;
    table->clEnqueueMarker = old_marker;
    table->clEnqueueWaitForEvents = old_barrier;
    table->clWaitForEvents = wait_for_events;
    table->clReleaseCommandQueue = release_queue;
    table->clReleaseSampler = release_sampler;
    table->clBuildProgram = build;
}
