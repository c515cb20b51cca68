/* The program's kernel objects that have fixes. Each argument goes to the fixes as it is set. */
#pragma once
#include "loads.h"

#define MOST_OWED 32

struct kernel {
    struct instance *instances;
    handle twin;         /* for checks: the original once more, to run on copies */
    atomic_bool is_busy; /* with a launch that sets arguments: threads may share a kernel */
    bool is_foreign;     /* it reaches memory that its arguments do not name */
    /* Arguments that only the fixes have, a bit for each. The original gets them if it is launched,
     * when all must be alive: until then, the program may release a buffer. */
    _Atomic uint32_t owed;
    uint8_t owed_sizes[MOST_OWED];
    uint64_t owed_values[MOST_OWED];
};

struct kernel *kernel_with_fixes(handle kernel); /* or NULL */
/* Ahead of each launch of the original. */
cl_int kernel_catch_up(handle original);
void kernels_start(struct driver *table);
