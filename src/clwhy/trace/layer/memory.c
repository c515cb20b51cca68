/* Buffers, images and shared memory: their making, their first use, and what is mapped. */
#include "memory.h"

#include "calls.h"
#include "objects.h"
#include "queues.h"
#include "state.h"

static struct {
    const char *start;
    size_t size;
} mappings[256];
static size_t mapping_count, unlisted_mappings;
uint64_t launch_count;

#define VENDOR_FLAGS (~0ull << 13)

/* The layers of an array take the first dimension that the image lacks. */
void image_region(handle image, size_t region[3]) {
    size_t height = 0, depth = 0, layers = 0;
    region[0] = 0;
    ASK(clGetImageInfo, image, CL_IMAGE_WIDTH, region[0]);
    ASK(clGetImageInfo, image, CL_IMAGE_HEIGHT, height);
    ASK(clGetImageInfo, image, CL_IMAGE_DEPTH, depth);
    ASK(clGetImageInfo, image, CL_IMAGE_ARRAY_SIZE, layers);
    region[1] = height ? height : layers ? layers : 1;
    region[2] = depth ? depth : height && layers ? layers : 1;
}

/* Properties and a vendor's flags are how memory is imported. */
static handle adopt(struct call *call, handle made, cl_int status, cl_int *status_out,
                    bool is_image, const cl_ulong *properties) {
    struct object *object = object_created(call, made, MEMORY);
    if (object) {
        struct memory *memory = &object->memory;
        handle whole = NULL;
        size_t size = 0, origin = 0;
        cl_uint levels = 0;
        ASK(clGetMemObjectInfo, made, CL_MEM_FLAGS, memory->flags);
        ASK(clGetMemObjectInfo, made, CL_MEM_SIZE, size);
        ASK(clGetMemObjectInfo, made, CL_MEM_OFFSET, origin);
        ASK(clGetMemObjectInfo, made, CL_MEM_ASSOCIATED_MEMOBJECT, whole);
        if (is_image) {
            size_t region[3];
            ASK(clGetImageInfo, made, CL_IMAGE_ELEMENT_SIZE, memory->pixel_bytes);
            ASK(clGetImageInfo, made, CL_IMAGE_NUM_MIP_LEVELS, levels);
            image_region(made, region);
            size = memory->pixel_bytes * region[0] * region[1] * region[2];
        }
        call->record.amount = memory->size = size;
        memory->origin = origin;
        LOCK();
        struct object *parent = whole ? object_find(whole, MEMORY) : NULL;
        memory->root = parent ? parent->memory.root : object;
        memory->root->parts += parent != NULL;
        memory->is_shared = memory->flags & (CL_MEM_USE_HOST_PTR | VENDOR_FLAGS) ||
                            (properties && *properties) || (whole && !parent) || levels > 1;
        call->record.detail = memory->root->serial;
        UNLOCK();
        if (memory->flags & (CL_MEM_COPY_HOST_PTR | CL_MEM_USE_HOST_PTR))
            call->record.flags |= FLAG_HOST_DATA;
    }
    return creation_end(call, made, status, status_out);
}

#define CREATE(name, is_image, properties, ...) \
    struct call call; \
    cl_int status; \
    call_begin(&call, CALL_##name); \
    handle made = driver.name(__VA_ARGS__, &status); \
    return adopt(&call, made, status, status_out, is_image, properties)

handle hook_clCreateBuffer(handle context, cl_ulong flags, size_t size, void *host,
                           cl_int *status_out) {
    CREATE(clCreateBuffer, false, NULL, context, flags, size, host);
}

handle hook_clCreateBufferWithProperties(handle context, const cl_ulong *properties, cl_ulong flags,
                                         size_t size, void *host, cl_int *status_out) {
    CREATE(clCreateBufferWithProperties, false, properties, context, properties, flags, size, host);
}

handle hook_clCreateSubBuffer(handle buffer, cl_ulong flags, cl_uint type, const void *region,
                              cl_int *status_out) {
    CREATE(clCreateSubBuffer, false, NULL, buffer, flags, type, region);
}

handle hook_clCreateImage(handle context, cl_ulong flags, const void *format, const void *shape,
                          void *host, cl_int *status_out) {
    CREATE(clCreateImage, true, NULL, context, flags, format, shape, host);
}

handle hook_clCreateImageWithProperties(handle context, const cl_ulong *properties, cl_ulong flags,
                                        const void *format, const void *shape, void *host,
                                        cl_int *status_out) {
    CREATE(clCreateImageWithProperties, true, properties, context, properties, flags, format, shape,
           host);
}

handle hook_clCreateImage2D(handle context, cl_ulong flags, const void *format, size_t width,
                            size_t height, size_t row, void *host, cl_int *status_out) {
    CREATE(clCreateImage2D, true, NULL, context, flags, format, width, height, row, host);
}

handle hook_clCreateImage3D(handle context, cl_ulong flags, const void *format, size_t width,
                            size_t height, size_t depth, size_t row, size_t slice, void *host,
                            cl_int *status_out) {
    CREATE(clCreateImage3D, true, NULL, context, flags, format, width, height, depth, row, slice,
           host);
}

void *hook_clSVMAlloc(handle context, cl_ulong flags, size_t size, cl_uint alignment) {
    struct call call;
    call_begin(&call, CALL_clSVMAlloc);
    void *made = driver.clSVMAlloc(context, flags, size, alignment);
    has_unseen_memory = true;
    struct object *object = object_created(&call, made, SHARED_MEMORY);
    if (object)
        object->memory.size = size;
    mapping_add(made, size);
    call.record.amount = size;
    return creation_end(&call, made, CL_SUCCESS, NULL);
}

void hook_clSVMFree(handle context, void *memory) {
    struct call call;
    call_begin_unplaced(&call, CALL_clSVMFree);
    object_released(&call, memory, SHARED_MEMORY);
    mapping_remove(memory);
    driver.clSVMFree(context, memory);
    call_end(&call, CL_SUCCESS);
}

/* A record for each pointer. With a function of the program's, it is that which frees them. */
cl_int hook_clEnqueueSVMFree(handle queue, cl_uint count, void **pointers, void *function,
                             void *data, EVENTS) {
    for (cl_uint at = 0; !function && pointers && at < count; at++) {
        struct call call;
        call_begin_unplaced(&call, CALL_clEnqueueSVMFree);
        object_released(&call, pointers[at], SHARED_MEMORY);
        mapping_remove(pointers[at]);
        call_end(&call, CL_SUCCESS);
    }
    return driver.clEnqueueSVMFree(queue, count, pointers, function, data, waits, wait_list, event);
}

void root_used(struct call *call, struct object *root) {
    if (!root->memory.used)
        call->record.fresh_bytes += root->memory.size;
    root->memory.used = launch_count + 1;
}

/* A pause always ends. A callback still goes ahead, since the pause may be waiting for it. */
void await_pauses(struct object *const *memories, unsigned count) {
    for (unsigned at = 0; thread.depth == 1 && at < count;) {
        if (memories[at]->memory.root->memory.holds && is_writable(memories[at])) {
            pthread_cond_wait(&resumed, &tables);
            at = 0;
        } else {
            at++;
        }
    }
}

void write_begins(const struct call *call, struct object *root) {
    root->memory.writing++;
    if (call->queue)
        root->memory.writers |= queue_bit(call->queue);
    else
        root->memory.is_shared = true; /* no pause can wait for that queue */
}

void write_ends(struct call *call) {
    if (!call->written)
        return;
    LOCK();
    call->written->memory.writing--;
    UNLOCK();
    call->written = NULL;
}

/* The memory named last is the command's subject. */
struct object *command_uses(struct call *call, handle memory, enum use use) {
    write_ends(call);
    LOCK();
    struct object *object = object_find(memory, MEMORY);
    if (object) {
        struct object *root = object->memory.root;
        while (use != READS && thread.depth == 1 && root->memory.holds)
            pthread_cond_wait(&resumed, &tables);
        if (use != READS) {
            write_begins(call, call->written = root);
            root->memory.version++;
            root->memory.filled += use == WRITES;
        }
        root_used(call, root);
        call->record.subject = object->serial;
    }
    UNLOCK();
    return object;
}

void count_mapping(handle memory, int step) {
    LOCK();
    struct object *object = object_find(memory, MEMORY);
    if (object && (step > 0 || object->memory.root->memory.maps))
        object->memory.root->memory.maps += step;
    UNLOCK();
}

void mapping_add(const void *start, size_t size) {
    LOCK();
    if (start && mapping_count < COUNT(mappings)) {
        mappings[mapping_count].start = start;
        mappings[mapping_count++].size = size;
    } else if (start) {
        unlisted_mappings++;
    }
    UNLOCK();
}

void mapping_remove(const void *start) {
    LOCK();
    size_t at = 0;
    while (at < mapping_count && mappings[at].start != start)
        at++;
    if (at < mapping_count)
        mappings[at] = mappings[--mapping_count];
    else if (start && unlisted_mappings)
        unlisted_mappings--;
    UNLOCK();
}

/* While the list is incomplete, any address may be. */
bool is_mapped(const void *address) {
    LOCK();
    bool found = unlisted_mappings > 0;
    for (size_t at = 0; at < mapping_count; at++)
        found |= (uintptr_t)address - (uintptr_t)mappings[at].start < mappings[at].size;
    UNLOCK();
    return found;
}
