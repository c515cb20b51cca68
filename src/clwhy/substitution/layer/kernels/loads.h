/* A fix as it is built for one context and device, and the kernels made of that. */
#pragma once
#include "fixes.h"
#include "scratch.h"

#define RECENT_BUFFERS 8

/* Of the original kernel on that device: a launch beyond them is left to the driver to refuse. */
struct limits {
    _Atomic size_t group;
    size_t sides[3], required[3];
    cl_ulong local_bytes; /* for its arguments */
};

struct load {
    struct load *next;
    struct fix *fix;
    handle context, device, program; /* the last is NULL if it does not build */
    struct load *whole;              /* of a fusion's member; the program is that one's */
    bool is_only_device, is_cpu;
    bool is_closed;      /* no extension of the device reads or sets a kernel's arguments */
    atomic_bool is_used; /* it took the last launch, and so will likely take the next */
    size_t most_pixels; /* of a view */
    struct limits limits;
    atomic_bool has_limits;
    bool is_kept; /* for the context, while the program holds that */
    unsigned references;
    struct instance *spare; /* many programs make a kernel for each launch */
    struct scratch scratch[SCRATCH_SETS];
};

/* A fix's kernels, for one kernel object of the program's. */
struct instance {
    struct instance *next;
    struct load *load;
    handle kernels[MOST_LAUNCHES];
    struct argument recent[RECENT_BUFFERS]; /* programs swap a few, and asking the driver is slow */
    unsigned recent_count;
    size_t unset; /* of the arguments */
    struct argument arguments[];
};

struct load *load_open(struct fix *fix, handle context, handle device); /* or NULL */
void load_release(struct load *load);
struct instance *instance_open(struct load *load, handle original); /* with no argument set */
struct instance *instance_clone(const struct instance *model);      /* both may give NULL */
bool instance_vouches(const struct instance *instance, cl_uint position); /* it is set and alive */
void instance_close(struct instance *instance);
/* False if it is left unset. */
bool instance_set(struct instance *instance, cl_uint position, size_t size, const void *value);
void instance_forget(struct instance *instance, cl_uint position);
void loads_start(struct driver *table);
