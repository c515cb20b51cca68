#include "callbacks.h"

struct listener {
    void *call, *data;
};

static struct driver next;
static __thread int depth;
static _Atomic unsigned due;

bool is_in_callback(void) { return depth; }
bool callbacks_are_due(void) { return due; }

static struct listener *listener_for(void *call, void *data) {
    struct listener *listener = call ? malloc(sizeof *listener) : NULL;
    if (listener)
        *listener = (struct listener){call, data};
    return listener;
}

static void on_event(handle event, cl_int status, void *given) {
    struct listener *listener = given;
    depth++;
    ((event_callback)listener->call)(event, status, listener->data);
    depth--;
    due--;
    free(listener);
}

static void on_end(handle memory, void *given) {
    struct listener *listener = given;
    depth++;
    ((void (*)(handle, void *))listener->call)(memory, listener->data);
    depth--;
    free(listener);
}

static cl_int set_callback(handle event, cl_int when, event_callback call, void *data) {
    struct listener *listener = listener_for(call, data);
    if (!listener)
        return next.clSetEventCallback(event, when, call, data);
    due++;
    cl_int status = next.clSetEventCallback(event, when, on_event, listener);
    due -= status != CL_SUCCESS;
    if (status)
        free(listener);
    return status;
}

static cl_int set_destructor(handle memory, void *call, void *data) {
    struct listener *listener = listener_for(call, data);
    if (!listener)
        return next.clSetMemObjectDestructorCallback(memory, call, data);
    cl_int status = next.clSetMemObjectDestructorCallback(memory, on_end, listener);
    if (status)
        free(listener);
    return status;
}

void callbacks_start(struct driver *table) {
    if (next.clFinish)
        return;
    next = *table;
    table->clSetEventCallback = set_callback;
    table->clSetMemObjectDestructorCallback = set_destructor;
}
