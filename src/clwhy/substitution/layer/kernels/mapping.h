#pragma once
#include "loads.h"

/* Its guard holds. False: the original must be launched. */
bool enqueue_fix(struct instance *instance, handle queue, const struct invocation *call, EVENTS);
