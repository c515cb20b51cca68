#pragma once
#include "state.h"

extern struct driver below; /* what lies beneath the substitution of kernels */
extern struct driver above; /* that, with its hooks: for memory that a fix is given */

/* Reads one property into a variable. The arguments name the object and the property. */
#define GET(variable, function, ...) \
    below.function(__VA_ARGS__, sizeof(variable), &(variable), NULL)

static inline void *created(void *made, cl_int status, cl_int *status_out) {
    if (status_out)
        *status_out = status;
    return made;
}
