/* The kernels' fixes in the plan. ../../kernel_fix.py writes them. */
#pragma once
#include "counters.h"
#include "formulas.h"
#include "plan.h"

#define MOST_LAUNCHES 8
#define MOST_ADDED 8 /* scratch buffers; or views */

/* One of those that stand for the program's. */
struct launch {
    const char *kernel;
    int *places;        /* where its kernel takes each parameter, and then each added one; or -1 */
    cl_uint dimensions; /* 0: it has the program's range */
    bool keeps_group;
    const struct formula *offset[3], *global[3], *local[3];
    const struct formula **resized; /* the bytes of each local parameter that changes; or NULL */
};

struct view_shape {
    size_t buffer; /* its position */
    cl_uint format[2];
    size_t pixel_bytes;
};

struct fix {
    struct fix *next;
    const struct entry *entry;
    const char *original;
    uint64_t least_items;
    size_t parameter_count, test_count, scratch_count, view_count, launch_count;
    struct parameter *parameters;
    struct test {
        const struct formula *formula;
        counter *failures;
    } *tests;
    const struct formula *scratch[MOST_ADDED];
    struct view_shape views[MOST_ADDED];
    struct launch launches[MOST_LAUNCHES];
    bool has_local, has_state; /* the latter: a launch sets arguments */
    struct fix *whole;     /* if it only stands for a member of that fusion */
    struct fusion *fusion; /* likewise */
    counter *substituted, *small, *unusual, *refused;
    atomic_bool is_reported;
    bool is_checked;
    struct sampling *sampling; /* if so */
};

extern struct fix *fixes; /* in the plan's order */

struct fix *fix_added(void); /* an empty one, behind the others; or NULL */
bool fix_read(struct fix *fix, const struct entry *entry);
void fix_left_out(const struct entry *entry, const char *reason, const char *detail);
