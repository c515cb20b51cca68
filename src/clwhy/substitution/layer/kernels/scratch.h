/* The buffers that a fix's launches share. Allocating takes longer than a launch, so they stay. */
#pragma once
#include "fixes.h"

#define SCRATCH_SETS 32

struct scratch {
    atomic_bool is_taken;   /* by a thread that is launching; the rest is then its own */
    _Atomic(void *) serial; /* of the in-order queue that uses them; or NULL */
    handle queue;           /* that one, which may be gone */
    handle last;            /* on other queues, the event of the last launch that used them */
    handle buffers[MOST_ADDED];
    size_t bytes[MOST_ADDED];
};

/* One of the sets that no other launch can be using by then, large enough; or NULL. */
struct scratch *scratch_take(struct scratch *sets, handle context, handle queue, sizes bytes,
                             size_t count);
void scratch_give_back(struct scratch *set);
void scratch_clear(struct scratch *set);
void scratch_start(struct driver *table);
