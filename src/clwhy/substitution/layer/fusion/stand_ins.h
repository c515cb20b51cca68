/* The event of a launch that is held back: a user event that answers for the one to come. */
#pragma once
#include "state.h"

/* The events of fused launches divide the time evenly, so sums and spans stay true. */
struct share {
    unsigned part, parts;
};

handle stand_in_new(handle context, handle queue); /* with a second reference; or NULL */
/* Gives up that reference. `real` is NULL after an error. */
void stand_in_settle(handle stand_in, handle real, cl_int error, struct share share);
handle queue_of_event(handle event); /* of any event; NULL if it has none */

/* A wait list as the driver is to get it. */
struct awaited {
    const handle *list;
    handle *own, room[16];
};

cl_int awaited_open(struct awaited *awaited, cl_uint count, const handle *events);
cl_int awaited_close(struct awaited *awaited, cl_int status); /* returns that */
void stand_ins_start(struct driver *table, cl_int (*send_held)(void));
