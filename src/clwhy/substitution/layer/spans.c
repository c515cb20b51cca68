#include "spans.h"

#include "table.h"

struct span {
    handle first, later;
    cl_uint type;
};

struct listener {
    event_callback call;
    void *data;
};

static struct driver next;
static struct table spans;

static cl_int release(handle event);

static void let_go(handle event) {
    struct span *span = table_release(&spans, event);
    if (span && span->first)
        release(span->first);
    if (span && span->later)
        release(span->later);
    free(span);
}

static cl_int release(handle event) {
    let_go(event);
    return next.clReleaseEvent(event);
}

static cl_int retain(handle event) {
    table_retain(&spans, event);
    return next.clRetainEvent(event);
}

void span_join(handle first, handle last, cl_uint type) {
    struct span *span = table_get(&spans, last), *made = span ? NULL : calloc(1, sizeof *made);
    if (made && table_add(&spans, last, made))
        span = made;
    else
        free(made);
    handle dropped = !span ? first : first ? span->first : NULL;
    if (span)
        *span = (struct span){first ? first : span->first, span->later, type ? type : span->type};
    if (dropped)
        release(dropped);
}

void span_extend(handle event, handle later) {
    struct span *span = table_get(&spans, event);
    if (span)
        span->later = later;
    else if (later)
        release(later);
}

/* The last is asked first: no time is known before that one is done. */
static cl_int get_times(handle event, QUERY) {
    cl_int status = next.clGetEventProfilingInfo(event, what, size, value, size_out);
    const struct span *span = table_get(&spans, event);
    if (status == CL_SUCCESS && span && span->first && what <= CL_PROFILING_COMMAND_START)
        get_times(span->first, what, size, value, size_out);
    if (status == CL_SUCCESS && span && span->later && what >= CL_PROFILING_COMMAND_END)
        get_times(span->later, what, size, value, size_out);
    return status;
}

static cl_int get_info(handle event, QUERY) {
    cl_int status = next.clGetEventInfo(event, what, size, value, size_out);
    const struct span *span = what == CL_EVENT_COMMAND_TYPE ? table_get(&spans, event) : NULL;
    if (status == CL_SUCCESS && span && span->type && value)
        memcpy(value, &span->type, sizeof span->type);
    return status;
}

static void tell(handle event, cl_int status, void *given) {
    struct listener *listener = given;
    listener->call(event, status, listener->data);
    let_go(event);
    free(listener);
}

/* A callback may ask for the times after the program has released the event. */
static cl_int set_callback(handle event, cl_int when, event_callback call, void *data) {
    struct listener *listener = call && table_get(&spans, event) ? malloc(sizeof *listener) : NULL;
    if (!listener)
        return next.clSetEventCallback(event, when, call, data);
    *listener = (struct listener){call, data};
    table_retain(&spans, event);
    cl_int status = next.clSetEventCallback(event, when, tell, listener);
    if (status != CL_SUCCESS) {
        let_go(event);
        free(listener);
    }
    return status;
}

void spans_start(struct driver *table) {
    next = *table;
    table->clRetainEvent = retain;
    table->clReleaseEvent = release;
    table->clGetEventProfilingInfo = get_times;
    table->clGetEventInfo = get_info;
    table->clSetEventCallback = set_callback;
}
