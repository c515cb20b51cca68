/* Retains and releases, and the making of contexts and samplers. */
#include "calls.h"
#include "objects.h"
#include "pyopencl.h"
#include "queues.h"
#include "state.h"
#include "timing.h"

static cl_int retained(handle held, enum kind kind, cl_int status) {
    LOCK();
    struct object *object = object_find(held, kind);
    if (object && status == CL_SUCCESS)
        object->references++;
    UNLOCK();
    return status;
}

#define COUNTED(Type, kind) \
    cl_int hook_clRetain##Type(handle object) { \
        return retained(object, kind, driver.clRetain##Type(object)); \
    } \
    cl_int hook_clRelease##Type(handle object) { \
        struct call call; \
        struct queue *queue = kind == QUEUE ? queue_of(object) : NULL; \
        harvest(queue); \
        call_begin_unplaced(&call, CALL_clRelease##Type); \
        object_released(&call, object, kind); \
        queue_await_borrowers(queue); \
        return call_end(&call, driver.clRelease##Type(object)); \
    }

COUNTED(Context, CONTEXT)
COUNTED(CommandQueue, QUEUE)
COUNTED(MemObject, MEMORY)
COUNTED(Sampler, SAMPLER)
COUNTED(Program, PROGRAM)
COUNTED(Kernel, KERNEL)

/* The body of a hook that makes an object of which only the lifetime matters. */
#define CREATE(name, kind, ...) \
    struct call call; \
    cl_int status; \
    call_begin(&call, CALL_##name); \
    handle made = driver.name(__VA_ARGS__, &status); \
    object_created(&call, made, kind); \
    return creation_end(&call, made, status, status_out)

handle hook_clCreateContext(const void *properties, cl_uint count, const handle *devices,
                            void *notify, void *data, cl_int *status_out) {
    make_pyopencl_build_from_source();
    CREATE(clCreateContext, CONTEXT, properties, count, devices, notify, data);
}

handle hook_clCreateContextFromType(const void *properties, cl_ulong type, void *notify,
                                    void *data, cl_int *status_out) {
    make_pyopencl_build_from_source();
    CREATE(clCreateContextFromType, CONTEXT, properties, type, notify, data);
}

handle hook_clCreateSampler(handle context, cl_uint normalized, cl_uint addressing, cl_uint filter,
                            cl_int *status_out) {
    CREATE(clCreateSampler, SAMPLER, context, normalized, addressing, filter);
}

handle hook_clCreateSamplerWithProperties(handle context, const cl_ulong *properties,
                                          cl_int *status_out) {
    CREATE(clCreateSamplerWithProperties, SAMPLER, context, properties);
}
