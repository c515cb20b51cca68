/* A buffer that the program has released is handed out again for the same size and flags.
 *
 * By then its commands are done, and it has been filled with zeros. No call waits for that: until
 * one is ready, the driver makes a new one.
 */
#include "../kernels/images.h"
#include "callbacks.h"
#include "counters.h"
#include "digest.h"
#include "ending.h"
#include "markers.h"
#include "now.h"
#include "own_queues.h"
#include "shortage.h"
#include "table.h"

#define MOST_BYTES (2ull << 30)    /* and an eighth of the device's memory */
#define USUAL_FLAGS 0x3B7          /* those of OpenCL 1.2, but for CL_MEM_USE_HOST_PTR */
#define SHORT_FILL_BYTES (8 << 20) /* it holds a card's queue up hardly longer than a marker */
#define FILL_NS 20000
#define WRITE_NS 80000
#define CARD_BYTES_A_NS 500
#define SHARED_BYTES_A_NS 40
#define COSTLY_TIMES 2
#define KEPT_NS (2000 * MILLISECOND)

struct buffer {
    struct item item;
    handle handle, ready;
    cl_ulong flags, device_bytes;
    unsigned ended_queues; /* before it was handed out */
    _Atomic int maps;
    bool is_spent;     /* something else depends on its end */
    bool is_successor; /* one of its kind had been released when it was made */
    bool is_on_card;
    uint64_t making_ns;
};

static struct driver next;
static struct table buffers;
static _Atomic uint64_t live_bytes;
/* Many drivers have a pool of their own. So a kind is kept only after it has proved costly. */
static struct kind {
    _Atomic uint64_t key;
    _Atomic unsigned costly; /* times in a row */
} kinds[1024];
static counter *uses;

static struct kind *kind_of(uint64_t key) { return &kinds[key % COUNT(kinds)]; }

/* It was filled in vain, so its kind must prove itself anew. */
static void discard(struct item *item) {
    struct buffer *buffer = (struct buffer *)item;
    kind_of(item->key)->costly = 0;
    if (buffer->ready)
        next.clReleaseEvent(buffer->ready);
    next.clReleaseMemObject(buffer->handle);
    free(buffer);
}

static struct shelf pool = {discard, 256};

static void clear(struct buffer *buffer, handle queue, cl_uint waits, const handle *wait_list) {
    static const char zeros[16];
    size_t size = buffer->item.bytes, pattern = sizeof zeros;
    while (size % pattern)
        pattern /= 2;
    handle ready;
    if (buffer->ended_queues == ended_queues &&
        !(buffer->flags & CL_MEM_COPY_HOST_PTR
              ? next.clEnqueueMarkerWithWaitList(queue, waits, wait_list, &ready)
              : next.clEnqueueFillBuffer(queue, buffer->handle, zeros, pattern, 0, size, waits,
                                         wait_list, &ready)))
        buffer->ready = ready;
    next.clFlush(queue);
}

static bool prepare(struct buffer *buffer) {
    handle context = buffer->item.context, markers[MOST_MARKERS];
    bool is_short = buffer->is_on_card && buffer->item.bytes <= SHORT_FILL_BYTES;
    handle sole = is_short ? sole_queue_take(context) : NULL;
    if (sole) {
        clear(buffer, sole, 0, NULL);
        sole_queue_return(sole);
        return buffer->ready;
    }
    cl_uint count = mark_queues(context, markers);
    struct own_queue *queue = count ? own_queue_take(context, FOR_FILLS) : NULL;
    if (queue) {
        clear(buffer, queue->handle, count, markers);
        own_queue_return(queue);
    }
    while (count)
        next.clReleaseEvent(markers[--count]);
    return buffer->ready;
}

static bool hand_out(struct buffer *buffer) {
    buffer->ended_queues = ended_queues;
    bool is_known = table_add(&buffers, buffer->handle, buffer);
    live_bytes += is_known ? buffer->item.bytes : 0;
    return is_known;
}

static handle reused(handle context, uint64_t key, void *data) {
    struct buffer *buffer = is_in_callback() || is_ending ? NULL : shelf_take(&pool, context, key);
    if (!buffer)
        return NULL;
    cl_int status = CL_INVALID_VALUE;
    ASK(clGetEventInfo, buffer->ready, CL_EVENT_COMMAND_EXECUTION_STATUS, status);
    if (status > CL_COMPLETE) {
        shelf_put(&pool, &buffer->item, true);
        return NULL;
    }
    /* Only a wait is sure to show its result to other queues. */
    bool is_ready = status == CL_COMPLETE && !next.clWaitForEvents(1, &buffer->ready);
    next.clReleaseEvent(buffer->ready);
    buffer->ready = NULL;
    if (is_ready && data)
        is_ready = write_at_once(&next, context, buffer->handle, buffer->item.bytes, data);
    if (is_ready && hand_out(buffer))
        return buffer->handle;
    discard(&buffer->item);
    return NULL;
}

/* Only a card writes data beside its kernels; elsewhere the write would wait for them. */
static bool describe(struct buffer *buffer) {
    cl_ulong flags = buffer->flags;
    handle device = only_device_of(buffer->item.context);
    if (!device)
        return false;
    buffer->is_on_card = has_own_memory(device);
    ASK(clGetDeviceInfo, device, CL_DEVICE_GLOBAL_MEM_SIZE, buffer->device_bytes);
    return !(flags & CL_MEM_COPY_HOST_PTR) ||
           (buffer->is_on_card && !(flags & (CL_MEM_HOST_READ_ONLY | CL_MEM_HOST_NO_ACCESS)));
}

/* Drivers allocate at the first use, unseen, and that takes at least as long as the release. */
static bool is_costly(const struct buffer *buffer, uint64_t release_ns) {
    uint64_t pace = buffer->is_on_card ? CARD_BYTES_A_NS : SHARED_BYTES_A_NS;
    uint64_t call_ns = buffer->flags & CL_MEM_COPY_HOST_PTR ? WRITE_NS : FILL_NS;
    return buffer->making_ns + 2 * release_ns > call_ns + buffer->item.bytes / pace;
}

/* The pool has only what the program leaves of half the memory. */
static uint64_t room(const struct buffer *buffer, uint64_t coming_bytes) {
    uint64_t most = buffer->device_bytes / 8 < MOST_BYTES ? buffer->device_bytes / 8 : MOST_BYTES;
    uint64_t half = buffer->device_bytes / 2, taken = live_bytes + coming_bytes;
    return taken > half ? 0 : half - taken < most ? half - taken : most;
}

static handle create(handle context, cl_ulong flags, size_t size, void *data, cl_int *status) {
    if (!context || flags & ~(cl_ulong)USUAL_FLAGS || !data != !(flags & CL_MEM_COPY_HOST_PTR))
        return next.clCreateBuffer(context, flags, size, data, status);
    uint64_t key = mix(mix(0, size), flags);
    handle made = reused(context, key, data);
    if (made) {
        count_up(uses, 1);
        if (status)
            *status = CL_SUCCESS;
        return made;
    }
    struct buffer like = {{.context = context, .key = key, .bytes = size}, .flags = flags};
    like.is_successor = kind_of(key)->key == key;
    bool is_fit = describe(&like);
    if (like.is_successor)
        watch_for_ending();
    shelf_trim(&pool, room(&like, size));
    uint64_t start_ns = now_ns();
    like.handle = next.clCreateBuffer(context, flags, size, data, status);
    like.making_ns = now_ns() - start_ns;
    struct buffer *buffer = like.handle && is_fit ? malloc(sizeof *buffer) : NULL;
    if (buffer && (*buffer = like, !hand_out(buffer)))
        free(buffer);
    return like.handle;
}

static cl_int retain(handle memory) {
    table_retain(&buffers, memory);
    return next.clRetainMemObject(memory);
}

static cl_int release(handle memory) {
    struct buffer *buffer = table_release(&buffers, memory);
    if (!buffer)
        return next.clReleaseMemObject(memory);
    live_bytes -= buffer->item.bytes;
    if (is_ending || is_in_callback()) { /* where the driver may hold a lock that a fill needs */
        free(buffer);
        return next.clReleaseMemObject(memory);
    }
    shelf_expire(&pool, now_ns());
    struct kind *kind = kind_of(buffer->item.key);
    if (atomic_exchange(&kind->key, buffer->item.key) != buffer->item.key)
        kind->costly = 0;
    uint64_t bytes = buffer->item.bytes, most_bytes = room(buffer, 0);
    bool is_free = !buffer->is_spent && !buffer->maps;
    bool pays = buffer->is_successor && kind->costly >= COSTLY_TIMES;
    if (pays && is_free && bytes <= most_bytes && prepare(buffer)) {
        buffer->item.until_ns = now_ns() + KEPT_NS;
        shelf_put(&pool, &buffer->item, false);
        shelf_trim(&pool, most_bytes);
        return CL_SUCCESS;
    }
    uint64_t start_ns = now_ns();
    next.clReleaseMemObject(memory);
    kind->costly = is_costly(buffer, now_ns() - start_ns) ? kind->costly + 1 : 0;
    free(buffer);
    return CL_SUCCESS;
}

static handle spent(handle memory) {
    struct buffer *buffer = table_get(&buffers, memory);
    if (buffer)
        buffer->is_spent = true;
    return memory;
}

static handle create_part(handle whole, cl_ulong flags, cl_uint kind, const void *region,
                          cl_int *status) {
    return next.clCreateSubBuffer(spent(whole), flags, kind, region, status);
}

static const void *with_spent_buffer(const struct image_description *description) {
    if (description)
        spent(description->buffer);
    return description;
}

static handle create_image(handle context, cl_ulong flags, const void *format,
                           const void *description, void *data, cl_int *status) {
    return next.clCreateImage(context, flags, format, with_spent_buffer(description), data, status);
}

static handle create_image_with(handle context, const cl_ulong *properties, cl_ulong flags,
                                const void *format, const void *description, void *data,
                                cl_int *status) {
    return next.clCreateImageWithProperties(context, properties, flags, format,
                                            with_spent_buffer(description), data, status);
}

static cl_int set_destructor(handle memory, void *notify, void *data) {
    return next.clSetMemObjectDestructorCallback(spent(memory), notify, data);
}

static void *map(handle queue, handle memory, cl_uint blocks, cl_ulong flags, size_t offset,
                 size_t size, EVENTS, cl_int *status) {
    struct buffer *buffer = table_get(&buffers, memory);
    if (buffer)
        buffer->maps++;
    return next.clEnqueueMapBuffer(queue, memory, blocks, flags, offset, size, waits, wait_list,
                                   event, status);
}

static cl_int unmap(handle queue, handle memory, void *mapped, EVENTS) {
    struct buffer *buffer = table_get(&buffers, memory);
    cl_int status = next.clEnqueueUnmapMemObject(queue, memory, mapped, waits, wait_list, event);
    if (buffer && !status)
        buffer->maps--;
    return status;
}

static bool take_entry(const struct entry *entry) {
    return (uses = counter_for(entry->name, "substituted", ""));
}

static void start(struct driver *table) {
    shortage_start(table);
    own_queues_start(table);
    markers_start(table);
    shelf_open(&pool, table);
    next = *table;
    table->clCreateBuffer = create;
    table->clRetainMemObject = retain;
    table->clReleaseMemObject = release;
    table->clCreateSubBuffer = create_part;
    table->clCreateImage = create_image;
    table->clCreateImageWithProperties = create_image_with;
    table->clSetMemObjectDestructorCallback = set_destructor;
    table->clEnqueueMapBuffer = map;
    table->clEnqueueUnmapMemObject = unmap;
}

const struct stage reused_buffers = {"reuse-buffers", take_entry, start};
