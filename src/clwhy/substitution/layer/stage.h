/* The library is a stack of stages, each a set of hooks over the functions beneath it. */
#pragma once
#include "plan.h"

struct stage {
    const char *kind; /* the first word of its entries in the plan */
    /* For each of those. The entry stays for good. False: the plan is damaged. */
    bool (*read)(const struct entry *entry);
    /* Only if it has read one. It keeps a copy of the table to call, and puts its hooks in. */
    void (*start)(struct driver *table);
};

/* entry.c lists them all. */
extern const struct stage substitution, reused_kernels, reused_builds, reused_buffers, uploads,
    staging;
