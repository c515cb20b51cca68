/* A call that finds no memory is made again once the shelves have given theirs up. Drivers put
 * allocation off until the first use, so that goes for commands too. */
#include "shortage.h"

#include "named.h"
#include "shelf.h"

static struct driver next;

static bool makes_room(cl_int status) {
    return status <= CL_MEM_OBJECT_ALLOCATION_FAILURE && status >= CL_OUT_OF_HOST_MEMORY &&
           shelves_give_up_memory();
}

#define COMMAND(name, ...) \
    static cl_int on_##name(handle queue, NAMED(PARAMETER, __VA_ARGS__), EVENTS) { \
        cl_int status = next.name(queue, NAMED(ARGUMENT, __VA_ARGS__), waits, wait_list, event); \
        if (makes_room(status)) \
            status = next.name(queue, NAMED(ARGUMENT, __VA_ARGS__), waits, wait_list, event); \
        return status; \
    }
COMMANDS(COMMAND)

/* X(name, the types ahead of the status) */
#define ALLOCATIONS(X) \
    X(clCreateBuffer, handle, cl_ulong, size_t, void *) \
    X(clCreateBufferWithProperties, handle, const cl_ulong *, cl_ulong, size_t, void *) \
    X(clCreateSubBuffer, handle, cl_ulong, cl_uint, const void *) \
    X(clCreateImage, handle, cl_ulong, const void *, const void *, void *) \
    X(clCreateImage2D, handle, cl_ulong, const void *, size_t, size_t, size_t, void *) \
    X(clCreateImage3D, handle, cl_ulong, const void *, size_t, PITCHES, void *) \
    X(clCreateImageWithProperties, handle, const cl_ulong *, cl_ulong, const void *, const void *, \
      void *) \
    X(clEnqueueMapBuffer, handle, handle, cl_uint, cl_ulong, size_t, size_t, cl_uint, \
      const handle *, handle *)

#define ALLOCATION(name, ...) \
    static void *on_##name(NAMED(PARAMETER, __VA_ARGS__), cl_int *status_out) { \
        cl_int own, *status = status_out ? status_out : &own; \
        void *made = next.name(NAMED(ARGUMENT, __VA_ARGS__), status); \
        if (!made && makes_room(*status)) \
            made = next.name(NAMED(ARGUMENT, __VA_ARGS__), status); \
        return made; \
    }
ALLOCATIONS(ALLOCATION)

static void *allocate_shared(handle context, cl_ulong flags, size_t size, cl_uint alignment) {
    void *made = next.clSVMAlloc(context, flags, size, alignment);
    return !made && shelves_give_up_memory() ? next.clSVMAlloc(context, flags, size, alignment)
                                             : made;
}

void shortage_start(struct driver *table) {
    if (next.clFinish)
        return;
    next = *table;
#define PUT_IN(name, ...) table->name = on_##name;
    COMMANDS(PUT_IN)
    ALLOCATIONS(PUT_IN)
    table->clSVMAlloc = allocate_shared;
}
