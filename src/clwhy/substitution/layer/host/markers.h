/* Finds out when all that a context's queues hold by now will be done. */
#pragma once
#include "state.h"

#define MOST_MARKERS 8

/* Counts the queues that have ended, perhaps with commands that no marker can follow any more. */
extern _Atomic unsigned ended_queues;

/* How many it has made, to be released; 0 if it cannot cover every queue. */
cl_uint mark_queues(handle context, handle markers[MOST_MARKERS]);
/* The context's only queue, if it is in order; or NULL. A command there needs no marker. */
handle sole_queue_take(handle context);
void sole_queue_return(handle queue);
void markers_start(struct driver *table);
