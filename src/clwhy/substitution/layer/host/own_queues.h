/* Queues that no stage and no program sees, and what their devices are like. */
#pragma once
#include "shelf.h"

/* Writes have their own, since a fill may wait for the program. */
enum purpose { FOR_FILLS, FOR_WRITES };

struct own_queue {
    struct item item;
    handle handle;
};

handle only_device_of(handle context); /* NULL if it has several */
bool has_own_memory(handle device);
bool has_markers(handle device);                                        /* and fills: OpenCL 1.2 */
struct own_queue *own_queue_take(handle context, enum purpose purpose); /* or NULL */
void own_queue_return(struct own_queue *queue);
/* Into a buffer that no command uses. */
bool write_at_once(const struct driver *through, handle context, handle buffer, size_t size,
                   void *data);
void own_queues_start(struct driver *table); /* any stage may */
