#pragma once
#include "log.h"
#include "state.h"

struct call {
    struct record record;
    uint64_t index;
    struct queue *queue;
    struct pace *pace; /* set if the command is timed */
    handle *wanted_event, own_event;
    handle marker; /* ahead of a command whose own event may cover only its end */
    struct object *written; /* the root that counts this call as writing */
};

void call_prepare(struct call *call, int number);
void call_start(struct call *call);
void call_begin(struct call *call, int number); /* both */
void call_begin_unplaced(struct call *call, int number); /* with a site only if it fails */
void call_returned(struct call *call);
cl_int call_end(struct call *call, cl_int status);
handle creation_end(struct call *call, handle made, cl_int status, cl_int *status_out);
void log_span(int number, uint64_t start_ns, const struct call *cause);
