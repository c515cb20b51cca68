#include "stand_ins.h"

#include "../host/fetched.h"
#include "table.h"

struct stand_in {
    handle handle, queue;
    _Atomic(handle) real;
    atomic_bool is_settled, is_signalled; /* the latter: its own status is set, or will be */
    struct share share;
};

struct listener {
    handle event;
    event_callback call;
    void *data;
};

static struct driver next;
static struct table stand_ins;
static cl_int (*send_held)(void);

static cl_int retain(handle event) {
    table_retain(&stand_ins, event);
    return next.clRetainEvent(event);
}

static cl_int release(handle event) {
    struct stand_in *last = table_release(&stand_ins, event);
    if (last && !last->is_signalled)
        next.clSetUserEventStatus(event, CL_COMPLETE);
    if (last && last->real)
        next.clReleaseEvent(last->real);
    free(last);
    return next.clReleaseEvent(event);
}

handle stand_in_new(handle context, handle queue) {
    struct stand_in *made = calloc(1, sizeof *made);
    handle event = made ? next.clCreateUserEvent(context, NULL) : NULL;
    if (event && table_add(&stand_ins, event, made)) {
        made->handle = event;
        made->queue = queue;
        retain(event);
        return event;
    }
    if (event)
        next.clReleaseEvent(event);
    free(made);
    return NULL;
}

void stand_in_settle(handle event, handle real, cl_int error, struct share share) {
    struct stand_in *stand_in = table_get(&stand_ins, event);
    stand_in->share = share;
    if ((stand_in->real = real)) {
        next.clRetainEvent(real);
    } else {
        stand_in->is_signalled = true;
        next.clSetUserEventStatus(event, error);
    }
    stand_in->is_settled = true;
    release(event);
}

static handle real_of(handle event) {
    struct stand_in *stand_in = table_get(&stand_ins, event);
    if (stand_in && !stand_in->is_settled)
        send_held();
    return stand_in && stand_in->real ? stand_in->real : event;
}

static cl_int get_info(handle event, QUERY) {
    const struct stand_in *stand_in = table_get(&stand_ins, event);
    bool is_status = stand_in && what == CL_EVENT_COMMAND_EXECUTION_STATUS;
    cl_int status =
        next.clGetEventInfo(is_status ? real_of(event) : event, what, size, value, size_out);
    if (stand_in && !status && value && what == CL_EVENT_COMMAND_QUEUE)
        memcpy(value, &stand_in->queue, sizeof(handle));
    if (stand_in && !status && value && what == CL_EVENT_COMMAND_TYPE)
        memcpy(value, &(cl_uint){CL_COMMAND_NDRANGE_KERNEL}, sizeof(cl_uint));
    return status;
}

handle queue_of_event(handle event) {
    handle queue = NULL;
    get_info(event, CL_EVENT_COMMAND_QUEUE, sizeof queue, &queue, NULL);
    return queue;
}

static cl_int get_times(handle event, QUERY) {
    handle real = real_of(event);
    const struct stand_in *stand_in = table_get(&stand_ins, event);
    cl_int status = next.clGetEventProfilingInfo(real, what, size, value, size_out);
    cl_ulong start, end;
    if (status || !value || !stand_in || stand_in->share.parts < 2 ||
        what < CL_PROFILING_COMMAND_START || what > CL_PROFILING_COMMAND_COMPLETE ||
        ASK(clGetEventProfilingInfo, real, CL_PROFILING_COMMAND_START, start) ||
        ASK(clGetEventProfilingInfo, real, CL_PROFILING_COMMAND_END, end))
        return status;
    unsigned passed = stand_in->share.part + (what != CL_PROFILING_COMMAND_START);
    cl_ulong time = start + (end - start) * passed / stand_in->share.parts;
    memcpy(value, &time, sizeof time);
    return status;
}

static void tell(handle real, cl_int status, void *given) {
    struct listener *listener = given;
    (void)real;
    listener->call(listener->event, status, listener->data);
    release(listener->event);
    free(listener);
}

static cl_int set_callback(handle event, cl_int when, event_callback call, void *data) {
    send_held();
    handle real = real_of(event);
    if (real == event || !call)
        return next.clSetEventCallback(real, when, call, data);
    struct listener *listener = malloc(sizeof *listener);
    if (!listener)
        return CL_OUT_OF_HOST_MEMORY;
    *listener = (struct listener){event, call, data};
    retain(event);
    cl_int status = next.clSetEventCallback(real, when, tell, listener);
    if (status) {
        release(event);
        free(listener);
    }
    return status;
}

static cl_int set_status(handle event, cl_int status) {
    return next.clSetUserEventStatus(real_of(event), status);
}

cl_int awaited_open(struct awaited *awaited, cl_uint count, const handle *events) {
    awaited->list = events;
    awaited->own = NULL;
    if (!events || !count)
        return CL_SUCCESS;
    if (count > COUNT(awaited->room) && !(awaited->own = calloc(count, sizeof *events)))
        return CL_OUT_OF_HOST_MEMORY;
    handle *list = awaited->own ? awaited->own : awaited->room;
    for (cl_uint at = 0; at < count; at++)
        list[at] = real_of(events[at]);
    awaited->list = list;
    return CL_SUCCESS;
}

cl_int awaited_close(struct awaited *awaited, cl_int status) {
    free(awaited->own);
    return status;
}

static void signal_own(handle event, cl_int status, void *data) {
    (void)data;
    next.clSetUserEventStatus(event, status);
}

/* An extension's command would wait for the user events themselves. No more are made after this. */
static void *signalling(void *function) {
    if (fetched.commands)
        send_held();
    for (size_t at = 0; fetched.commands && at < COUNT(stand_ins.buckets); at++)
        for (struct row *row = stand_ins.buckets[at]; row; row = row->next) {
            unsigned held = row->references;
            while (held && !atomic_compare_exchange_weak(&row->references, &held, held + 1))
                continue; /* another thread may be releasing it */
            if (!held)
                continue;
            struct stand_in *stand_in = row->value;
            next.clRetainEvent(stand_in->handle);
            if (!atomic_exchange(&stand_in->is_signalled, true))
                set_callback(stand_in->handle, CL_COMPLETE, signal_own, NULL);
            release(stand_in->handle);
        }
    return function;
}

static void *get_function(const char *name) {
    return signalling(next.clGetExtensionFunctionAddress(name));
}

static void *get_platform_function(handle platform, const char *name) {
    return signalling(next.clGetExtensionFunctionAddressForPlatform(platform, name));
}

void stand_ins_start(struct driver *table, cl_int (*send)(void)) {
    send_held = send;
    fetched_start(table);
    next = *table;
    table->clRetainEvent = retain;
    table->clReleaseEvent = release;
    table->clGetEventInfo = get_info;
    table->clGetEventProfilingInfo = get_times;
    table->clSetEventCallback = set_callback;
    table->clSetUserEventStatus = set_status;
    table->clGetExtensionFunctionAddress = get_function;
    table->clGetExtensionFunctionAddressForPlatform = get_platform_function;
}
