#pragma once
#include "loads.h"

/* The count of its work-items; 0 unless the driver would surely accept the original's launch. */
uint64_t plain_items(const struct instance *instance, const struct range *range);
/* For a caller that has the instance alone. The counter of what stood in the way; or NULL. */
counter *launch_instance(struct instance *instance, handle queue, const struct range *range,
                         handle *event);
void launches_start(struct driver *table);
