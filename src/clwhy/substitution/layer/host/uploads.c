/* The data of a large new buffer goes straight to the card. With CL_MEM_COPY_HOST_PTR, a driver
 * first copies it into new memory of the host's. */
#include "counters.h"
#include "own_queues.h"
#include "table.h"

#define LEAST_BYTES (4 << 20)
#define ACCESS_FLAGS 7 /* how kernels may use it */

static struct driver next;
static struct table buffers; /* their sizes */
static _Atomic uint64_t live_bytes;
static counter *uses;

/* A driver may let buffers that are not in use exceed the card's memory. */
static bool fits(handle context, size_t size) {
    handle device = only_device_of(context);
    cl_ulong device_bytes;
    return device && has_own_memory(device) &&
           !ASK(clGetDeviceInfo, device, CL_DEVICE_GLOBAL_MEM_SIZE, device_bytes) &&
           live_bytes + size <= device_bytes / 4;
}

static handle create(handle context, cl_ulong flags, size_t size, void *data, cl_int *status) {
    bool is_fit = data && size >= LEAST_BYTES &&
                  (flags & ~(cl_ulong)ACCESS_FLAGS) == CL_MEM_COPY_HOST_PTR && fits(context, size);
    cl_ulong access = flags & ACCESS_FLAGS;
    handle made = is_fit ? next.clCreateBuffer(context, access, size, NULL, status) : NULL;
    if (made && write_at_once(&next, context, made, size, data) &&
        table_add(&buffers, made, (void *)(uintptr_t)size)) {
        live_bytes += size;
        count_up(uses, 1);
        return made;
    }
    if (made)
        next.clReleaseMemObject(made);
    return next.clCreateBuffer(context, flags, size, data, status);
}

static cl_int retain(handle memory) {
    table_retain(&buffers, memory);
    return next.clRetainMemObject(memory);
}

static cl_int release(handle memory) {
    live_bytes -= (uintptr_t)table_release(&buffers, memory);
    return next.clReleaseMemObject(memory);
}

static cl_int get_info(handle memory, QUERY) {
    cl_int status = next.clGetMemObjectInfo(memory, what, size, value, size_out);
    handle parent = NULL;
    if (status || !value || what != CL_MEM_FLAGS)
        return status;
    ASK(clGetMemObjectInfo, memory, CL_MEM_ASSOCIATED_MEMOBJECT, parent);
    if (table_get(&buffers, parent ? parent : memory))
        *(cl_ulong *)value |= CL_MEM_COPY_HOST_PTR;
    return status;
}

static bool take_entry(const struct entry *entry) {
    return (uses = counter_for(entry->name, "substituted", ""));
}

static void start(struct driver *table) {
    own_queues_start(table);
    next = *table;
    table->clCreateBuffer = create;
    table->clRetainMemObject = retain;
    table->clReleaseMemObject = release;
    table->clGetMemObjectInfo = get_info;
}

const struct stage uploads = {"direct-upload", take_entry, start};
