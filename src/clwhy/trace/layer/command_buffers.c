/* Command buffers. A driver times one only as a whole, so each run of it is logged as one launch,
 * of a kernel that stands for all those in it. */
#include "digest.h"
#include "extensions.h"
#include "launch.h"
#include "timing.h"

/* One is never freed, but makes way for the next at its address. */
static struct recorded {
    struct recorded *next;
    handle buffer, queue;
    struct code *whole; /* once it is finalized */
    uint64_t items;
    size_t count;
    struct part {
        struct code *code;
        uint64_t launches;
    } *parts;
} *buckets[256];

static struct recorded *recorded_at(handle buffer, bool is_new) {
    struct recorded **bucket = &buckets[mix(0, (uintptr_t)buffer) % COUNT(buckets)];
    LOCK();
    struct recorded *found = *bucket;
    while (found && found->buffer != buffer)
        found = found->next;
    if (!found && is_new && (found = calloc(1, sizeof *found))) {
        *found = (struct recorded){*bucket, buffer};
        *bucket = found;
    }
    UNLOCK();
    return found;
}

handle hook_clCreateCommandBufferKHR(type_of_clCreateCommandBufferKHR function, cl_uint count,
                                     const handle *queues, const void *properties,
                                     cl_int *status_out) {
    struct call call;
    cl_int status;
    call_begin(&call, CALL_clCreateCommandBufferKHR);
    handle made = function(count, queues, properties, &status);
    struct recorded *own = made && queues ? recorded_at(made, true) : NULL;
    if (own) {
        own->queue = queues[0];
        own->whole = NULL;
        own->items = own->count = 0;
    }
    return creation_end(&call, made, status, status_out);
}

/* Under the lock. */
static void add_launch(struct recorded *own, struct code *code, uint64_t items) {
    size_t at = 0;
    while (at < own->count && own->parts[at].code != code)
        at++;
    if (at == own->count) {
        struct part *parts = realloc(own->parts, (at + 1) * sizeof *parts);
        if (!parts)
            return;
        own->parts = parts;
        parts[own->count++] = (struct part){code, 0};
    }
    own->parts[at].launches++;
    own->items += items;
}

cl_int hook_clCommandNDRangeKernelKHR(type_of_clCommandNDRangeKernelKHR function, handle buffer,
                                      handle queue, const void *properties, handle kernel,
                                      cl_uint dimensions, sizes offset, sizes global, sizes local,
                                      cl_uint waits, const void *wait_list, void *point,
                                      void *command) {
    struct call call;
    call_begin(&call, CALL_clCommandNDRangeKernelKHR);
    cl_int status = function(buffer, queue, properties, kernel, dimensions, offset, global, local,
                             waits, wait_list, point, command);
    struct recorded *own = recorded_at(buffer, false);
    struct object *object = object_get(kernel, KERNEL);
    if (status == CL_SUCCESS && own && object) {
        uint64_t items = 1;
        for (cl_uint d = 0; global && d < dimensions; d++)
            items *= global[d];
        LOCK();
        add_launch(own, object->kernel.code, items);
        UNLOCK();
    }
    return call_end(&call, status);
}

static struct code *code_of_whole(const struct recorded *own) {
    char name[256] = "command buffer";
    struct program contents = {.built = 1};
    struct note note;
    for (size_t at = 0; at < own->count; at++)
        contents.built =
            mix(mix(contents.built, own->parts[at].code->digest), own->parts[at].launches);
    if (own->count)
        snprintf(name, sizeof name, "command buffer (%.200s%s)", own->parts[0].code->name,
                 own->count > 1 ? " etc." : "");
    struct code *whole = code_for(&contents, name);
    /* `searched` has no other use here, and keeps one that is recorded anew from a second note. */
    if (whole && !__atomic_exchange_n(&whole->searched, true, __ATOMIC_RELAXED) &&
        note_begin(&note, "commands")) {
        note_number(&note, "kernel", whole->id);
        fputs(",\"launches\":[", note.text);
        for (size_t at = 0; at < own->count; at++)
            fprintf(note.text, "%s[%u,%llu]", at ? "," : "", (unsigned)own->parts[at].code->id,
                    (unsigned long long)own->parts[at].launches);
        fputs("]", note.text);
        note_end(&note);
    }
    return whole;
}

cl_int hook_clFinalizeCommandBufferKHR(type_of_clFinalizeCommandBufferKHR function, handle buffer) {
    struct call call;
    call_begin(&call, CALL_clFinalizeCommandBufferKHR);
    cl_int status = function(buffer);
    call_returned(&call);
    struct recorded *own = recorded_at(buffer, false);
    if (status == CL_SUCCESS && own)
        own->whole = code_of_whole(own);
    return call_end(&call, status);
}

cl_int hook_clEnqueueCommandBufferKHR(type_of_clEnqueueCommandBufferKHR function, cl_uint count,
                                      handle *queues, handle buffer, EVENTS) {
    static const struct recorded unknown; /* as clRemapCommandBufferKHR makes */
    struct call call;
    const struct recorded *own = recorded_at(buffer, false);
    own = own ? own : &unknown;
    handle queue = count && queues ? queues[0] : own->queue;
    has_unseen_memory = true;
    command_prepare(&call, CALL_clEnqueueCommandBufferKHR, queue, false, waits);
    struct code *code = own->whole ? own->whole : code_of_whole(&unknown);
    call.record.code = code ? code->id : 0;
    call.record.amount = own->items;
    call.record.flags |= FLAG_HOST_DATA;
    event = command_start(&call, event);
    if (call.pace && driver.clEnqueueMarkerWithWaitList &&
        driver.clEnqueueMarkerWithWaitList(queue, waits, wait_list, &call.marker) != CL_SUCCESS)
        call.marker = NULL;
    cl_int status = function(count, queues, buffer, waits, wait_list, event);
    if (status != CL_SUCCESS && call.marker)
        driver.clReleaseEvent(call.marker);
    return command_end(&call, status, code);
}
