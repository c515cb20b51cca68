/* Waits, flushes, markers and the program's own events. */
#include "calls.h"
#include "pauses.h"
#include "queues.h"
#include "state.h"
#include "timing.h"

static struct queue *queue_of_event(handle event) {
    handle queue = NULL;
    ASK(clGetEventInfo, event, CL_EVENT_COMMAND_QUEUE, queue);
    return queue_of(queue);
}

cl_int hook_clFlush(handle queue) {
    struct call call;
    command_prepare(&call, CALL_clFlush, queue, false, 0);
    call_start(&call);
    return call_end(&call, driver.clFlush(queue));
}

cl_int hook_clFinish(handle queue) {
    struct call call;
    command_prepare(&call, CALL_clFinish, queue, true, 0);
    call_start(&call);
    return command_end(&call, driver.clFinish(queue), NULL);
}

/* Other queues are not harvested: on some drivers, a look at an event starts its work. */
cl_int hook_clWaitForEvents(cl_uint count, const handle *events) {
    struct call call;
    call_prepare(&call, CALL_clWaitForEvents);
    call.record.flags = FLAG_BLOCKING;
    call.record.amount = count;
    call_start(&call);
    cl_int status = driver.clWaitForEvents(count, events);
    call_returned(&call);
    for (cl_uint at = 0; status == CL_SUCCESS && at < count; at++) {
        struct queue *queue = queue_of_event(events[at]);
        uint32_t id = queue ? queue->id : 0;
        call.record.queue = !at || id == call.record.queue ? id : 0;
        harvest(queue);
    }
    return call_end(&call, status);
}

/* Only a poll that finds the command done is logged: it ends a wait. */
cl_int hook_clGetEventInfo(handle event, QUERY) {
    thread.depth++;
    cl_int status = driver.clGetEventInfo(event, what, size, value, size_out);
    thread.depth--;
    if (what == CL_EVENT_COMMAND_EXECUTION_STATUS && value && status == CL_SUCCESS &&
        *(cl_int *)value <= CL_COMPLETE && !thread.depth) {
        struct call call;
        call_begin_unplaced(&call, CALL_clGetEventInfo);
        call_end(&call, status);
        harvest(queue_of_event(event));
    }
    return status;
}

cl_int hook_clGetEventProfilingInfo(handle event, QUERY) {
    struct call call;
    call_begin_unplaced(&call, CALL_clGetEventProfilingInfo);
    call.record.subject = (uintptr_t)event;
    struct queue *queue = queue_of_event(event);
    if (queue && queue->hides_profiling)
        return call_end(&call, CL_PROFILING_INFO_NOT_AVAILABLE);
    call.record.queue = queue ? queue->id : 0;
    return call_end(&call, driver.clGetEventProfilingInfo(event, what, size, value, size_out));
}

cl_int hook_clRetainEvent(handle event) {
    struct call call;
    call_begin_unplaced(&call, CALL_clRetainEvent);
    call.record.subject = (uintptr_t)event;
    return call_end(&call, driver.clRetainEvent(event));
}

cl_int hook_clReleaseEvent(handle event) {
    struct call call;
    call_begin_unplaced(&call, CALL_clReleaseEvent);
    call.record.subject = (uintptr_t)event;
    return call_end(&call, driver.clReleaseEvent(event));
}

handle hook_clCreateUserEvent(handle context, cl_int *status_out) {
    struct call call;
    cl_int status;
    call_begin(&call, CALL_clCreateUserEvent);
    handle made = driver.clCreateUserEvent(context, &status);
    call.record.event = (uintptr_t)made;
    open_user_events += made != NULL;
    return creation_end(&call, made, status, status_out);
}

cl_int hook_clSetUserEventStatus(handle event, cl_int outcome) {
    struct call call;
    call_begin_unplaced(&call, CALL_clSetUserEventStatus);
    cl_int status = driver.clSetUserEventStatus(event, outcome);
    open_user_events -= status == CL_SUCCESS;
    return call_end(&call, status);
}

struct callback {
    event_callback function;
    void *data;
};

/* The depth keeps the layer from waiting inside a callback, which would never end. */
static void call_back(handle event, cl_int status, void *kept) {
    struct callback callback = *(struct callback *)kept;
    free(kept);
    thread.depth++;
    callback.function(event, status, callback.data);
    thread.depth--;
}

cl_int hook_clSetEventCallback(handle event, cl_int when, event_callback function, void *data) {
    struct callback *kept = function ? malloc(sizeof *kept) : NULL;
    if (!kept)
        return driver.clSetEventCallback(event, when, function, data);
    *kept = (struct callback){function, data};
    cl_int status = driver.clSetEventCallback(event, when, call_back, kept);
    if (status != CL_SUCCESS)
        free(kept);
    return status;
}

/* The body of a hook for a command that takes no time worth measuring. */
#define UNTIMED(name, waits, event, ...) \
    struct call call; \
    command_prepare(&call, CALL_##name, queue, false, waits); \
    call.wanted_event = event; \
    call_start(&call); \
    return command_end(&call, driver.name(__VA_ARGS__), NULL)

cl_int hook_clEnqueueMarker(handle queue, handle *event) {
    UNTIMED(clEnqueueMarker, 0, event, queue, event);
}

cl_int hook_clEnqueueBarrier(handle queue) { UNTIMED(clEnqueueBarrier, 0, NULL, queue); }

cl_int hook_clEnqueueWaitForEvents(handle queue, cl_uint waits, const handle *wait_list) {
    UNTIMED(clEnqueueWaitForEvents, waits, NULL, queue, waits, wait_list);
}

cl_int hook_clEnqueueMarkerWithWaitList(handle queue, EVENTS) {
    UNTIMED(clEnqueueMarkerWithWaitList, waits, event, queue, waits, wait_list, event);
}

cl_int hook_clEnqueueBarrierWithWaitList(handle queue, EVENTS) {
    UNTIMED(clEnqueueBarrierWithWaitList, waits, event, queue, waits, wait_list, event);
}

cl_int hook_clEnqueueAcquireGLObjects(handle queue, cl_uint count, const handle *objects, EVENTS) {
    has_unseen_memory = true;
    UNTIMED(clEnqueueAcquireGLObjects, waits, event, queue, count, objects, waits, wait_list,
            event);
}
