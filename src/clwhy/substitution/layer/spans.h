/* An event that stands for several commands. These hooks lie beneath all stages. */
#pragma once
#include "state.h"

void spans_start(struct driver *table);
/* `last` gets the times of `first` up to its start, and takes over the reference to it; it reports
 * `type` as its command's. Either may be zero. Call it while `last` has its one first reference. */
void span_join(handle first, handle last, cl_uint type);
/* After that: `event` gets the end of `later`, which is done, and takes over that reference too. */
void span_extend(handle event, handle later);
