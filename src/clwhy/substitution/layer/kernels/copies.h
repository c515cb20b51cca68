/* Copies of buffers and images, for the checks. No call here waits without end. */
#pragma once
#include "state.h"

#define LONGEST_WAIT_NS (30000 * MILLISECOND)

/* Whether it ended well in time. It releases the event, which may be NULL. */
bool await(handle queue, handle event, uint64_t limit_ns);
handle copy_of(handle context, handle queue, handle memory);   /* or NULL */
char *contents_of(handle queue, handle memory, size_t *bytes); /* to be freed; or NULL */
