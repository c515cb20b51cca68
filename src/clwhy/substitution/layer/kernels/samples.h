/* Runs some launches both ways first, on copies: no other queue disturbs those, or sees them. */
#pragma once
#include "loads.h"

/* It does nothing unless a sample is due. */
void sample_launch(struct instance *instance, handle twin, handle queue,
                   const struct invocation *call, cl_uint waits, const handle *wait_list);
void samples_start(struct driver *table);
