/* The buffers that a fix's launches share. Allocating takes longer than a launch, so they stay. */
#pragma once
#include "fixes.h"

#define SCRATCH_SETS 4

struct scratch {
    handle queue;      /* the in-order one that uses them; or NULL */
    unsigned releases; /* at its address, then */
    handle last;       /* or the event of the last launch that did, on an out-of-order one */
    handle buffers[MOST_ADDED];
    size_t bytes[MOST_ADDED];
};

/* One of the sets that no other launch can be using by then, large enough; or NULL. */
struct scratch *scratch_for(struct scratch *sets, handle context, handle queue, sizes bytes,
                            size_t count);
void scratch_clear(struct scratch *scratch);
