/* The program's kernel objects that have fixes. Each argument goes to the fixes as it is set. */
#pragma once
#include "loads.h"

struct kernel {
    struct instance *instances;
    handle twin;         /* for checks: the original once more, to run on copies */
    atomic_bool is_busy; /* with a launch that sets arguments: threads may share a kernel */
    bool is_foreign;     /* it reaches memory that its arguments do not name */
};

struct kernel *kernel_with_fixes(handle kernel); /* or NULL */
void kernels_start(struct driver *table);
