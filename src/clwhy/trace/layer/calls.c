/* The beginning and the end of every hook. */
#include "calls.h"

#include "clocks.h"
#include "log.h"
#include "now.h"
#include "sites.h"
#include "state.h"

#include <sys/syscall.h>
#include <unistd.h>

static void enter(struct call *call, int number) {
    if (!thread.id)
        thread.id = syscall(SYS_gettid);
    thread.depth++;
    log_clock_reads();
    *call = (struct call){.record = {.call = number, .thread = thread.id}, .index = NOT_LOGGED};
}

void call_prepare(struct call *call, int number) {
    enter(call, number);
    call->record.site = calling_site();
}

/* A call that blocks is logged at once, so that the trace of a hang shows it. */
void call_start(struct call *call) {
    call->record.start_ns = now_ns();
    if (call->record.flags & FLAG_BLOCKING)
        call->index = log_append(&call->record);
}

void call_begin(struct call *call, int number) {
    call_prepare(call, number);
    call_start(call);
}

void call_begin_unplaced(struct call *call, int number) {
    enter(call, number);
    call_start(call);
}

void call_returned(struct call *call) {
    if (!call->record.end_ns)
        call->record.end_ns = now_ns();
}

cl_int call_end(struct call *call, cl_int status) {
    call_returned(call);
    call->record.status = status;
    if (status != CL_SUCCESS && !call->record.site)
        call->record.site = calling_site();
    if (call->index == NOT_LOGGED)
        call->index = log_append(&call->record);
    else
        log_update(call->index, &call->record);
    thread.depth--;
    return status;
}

handle creation_end(struct call *call, handle made, cl_int status, cl_int *status_out) {
    call_end(call, status);
    if (status_out)
        *status_out = status;
    return made;
}

/* Logs time, up to now, that the layer took on account of a call. */
void log_span(int number, uint64_t start_ns, const struct call *cause) {
    struct record record = {.call = number, .thread = thread.id};
    record.start_ns = start_ns;
    record.end_ns = now_ns();
    record.site = cause->record.site;
    record.queue = cause->record.queue;
    record.code = cause->record.code;
    log_append(&record);
}
