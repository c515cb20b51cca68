/* Several threads move a large, blocking transfer through pinned memory. One gains nothing: the
 * driver does the same, and the host's copy is the limit.
 *
 * The pieces go to or come from a buffer of the stage's own. So the program's queue still gets a
 * single command, a copy, and no other can come between the pieces.
 */
#include "counters.h"
#include "own_queues.h"
#include "platform.h"
#include "shortage.h"
#include "spans.h"

#define LEAST_BYTES (8 << 20)
#define MOST_LANES 4
#define PIECE_BYTES (4 << 20)
#define PINNED_BYTES (2 * MOST_LANES * PIECE_BYTES)
#define UNSTAGED_BYTES (256 << 20) /* pinning takes about as long as moving these */

struct rig {
    struct item item;
    handle queue, pinned, between;
    char *mapped;
    size_t room; /* of `between` */
};

/* A thread's part: every so many pieces, through two slots in turn. */
struct lane {
    const struct rig *rig;
    char *host, *slots;
    size_t size, first, step, piece;
    bool is_read, has_failed;
};

static struct driver next;
static counter *uses;

/* Host memory that the driver gave out, which may be pinned already. */
static struct given {
    uintptr_t start, end;
} given[256];
static size_t given_count;

static void *noted(void *host, size_t size) {
    struct given range = {(uintptr_t)host, (uintptr_t)host + size};
    if (!host || size < LEAST_BYTES)
        return host;
    LOCK();
    size_t at = 0;
    while (at < given_count && (range.start < given[at].start || range.end > given[at].end))
        at++;
    if (at == given_count)
        given[given_count++] = at + 1 < COUNT(given) ? range : (struct given){0, UINTPTR_MAX};
    UNLOCK();
    return host;
}

static bool is_pageable(const void *host) {
    bool is_given = false;
    LOCK();
    for (size_t at = 0; at < given_count; at++)
        is_given |= given[at].start <= (uintptr_t)host && (uintptr_t)host < given[at].end;
    UNLOCK();
    return !is_given;
}

static void discard(struct item *item) {
    struct rig *rig = (struct rig *)item;
    if (rig->mapped &&
        !driver.clEnqueueUnmapMemObject(rig->queue, rig->pinned, rig->mapped, 0, NULL, NULL))
        driver.clFlush(rig->queue);
    if (rig->pinned)
        driver.clReleaseMemObject(rig->pinned);
    if (rig->between)
        driver.clReleaseMemObject(rig->between);
    if (rig->queue)
        driver.clReleaseCommandQueue(rig->queue);
    free(rig);
}

static struct shelf rigs = {discard, 4};

static struct rig *rig_for(handle context, handle device, size_t size) {
    static _Atomic uint64_t unstaged;
    struct rig *rig = shelf_take(&rigs, context, (uintptr_t)device);
    if (!rig) {
        if ((unstaged += size) < UNSTAGED_BYTES || !(rig = calloc(1, sizeof *rig)))
            return NULL;
        unstaged = 0;
        rig->item = (struct item){.context = context, .key = (uintptr_t)device};
        rig->queue = driver.clCreateCommandQueue(context, device, CL_QUEUE_PROFILING_ENABLE, NULL);
        rig->pinned =
            driver.clCreateBuffer(context, CL_MEM_ALLOC_HOST_PTR, PINNED_BYTES, NULL, NULL);
        if (rig->queue && rig->pinned)
            rig->mapped =
                driver.clEnqueueMapBuffer(rig->queue, rig->pinned, true, CL_MAP_READ | CL_MAP_WRITE,
                                          0, PINNED_BYTES, 0, NULL, NULL, NULL);
    }
    if (rig->room < size) {
        if (rig->between)
            driver.clReleaseMemObject(rig->between);
        rig->between = driver.clCreateBuffer(context, CL_MEM_READ_WRITE, size, NULL, NULL);
        rig->item.bytes = rig->room = size;
    }
    if (rig->mapped && rig->between)
        return rig;
    discard(&rig->item);
    return NULL;
}

static size_t piece_at(const struct lane *lane, size_t at) {
    return lane->size - at < lane->piece ? lane->size - at : lane->piece;
}

static void *run_lane(void *own) {
    struct lane *lane = own;
    const struct rig *rig = lane->rig;
    handle moving[2] = {0};
    for (size_t at = lane->first, turn = 0; at < lane->size || moving[0] || moving[1];
         at += lane->step, turn ^= 1) {
        char *slot = lane->slots + turn * lane->piece;
        if (moving[turn]) {
            size_t earlier = at - 2 * lane->step;
            lane->has_failed |= driver.clWaitForEvents(1, &moving[turn]) != CL_SUCCESS;
            driver.clReleaseEvent(moving[turn]);
            moving[turn] = NULL;
            if (lane->is_read && !lane->has_failed)
                memcpy(lane->host + earlier, slot, piece_at(lane, earlier));
        }
        if (at >= lane->size || lane->has_failed)
            continue;
        if (!lane->is_read)
            memcpy(slot, lane->host + at, piece_at(lane, at));
        handle made;
        lane->has_failed =
            (lane->is_read ? driver.clEnqueueReadBuffer : driver.clEnqueueWriteBuffer)(
                rig->queue, rig->between, false, at, piece_at(lane, at), slot, 0, NULL, &made);
        moving[turn] = lane->has_failed ? NULL : made;
        driver.clFlush(rig->queue);
    }
    return NULL;
}

static bool move(const struct rig *rig, bool is_read, char *host, size_t size) {
    struct lane lanes[MOST_LANES];
    pthread_t threads[MOST_LANES];
    bool is_started[MOST_LANES] = {0}, has_failed = false;
    size_t cores = usable_cores(), count = cores < MOST_LANES ? cores : MOST_LANES;
    size_t piece = size < PINNED_BYTES ? PIECE_BYTES / 2 : PIECE_BYTES;
    for (size_t at = count; at--;) {
        lanes[at] = (struct lane){rig,   host,       rig->mapped + 2 * at * piece,
                                  size,  at * piece, count * piece,
                                  piece, is_read,    false};
        if (!at || !(is_started[at] = !pthread_create(&threads[at], NULL, run_lane, &lanes[at])))
            run_lane(&lanes[at]);
    }
    for (size_t at = 0; at < count; at++) {
        if (is_started[at])
            pthread_join(threads[at], NULL);
        has_failed |= lanes[at].has_failed;
    }
    return !has_failed;
}

/* For its time. */
static handle mark(const struct rig *rig) {
    handle made;
    if (driver.clEnqueueMarkerWithWaitList(rig->queue, 0, NULL, &made))
        return NULL;
    driver.clWaitForEvents(1, &made);
    return made;
}

/* The event lasts from the first piece to the last. After a failure the plain transfer can follow.
 */
static bool stage(const struct rig *rig, bool is_read, handle queue, handle buffer, size_t offset,
                  size_t size, void *host, EVENTS) {
    handle ahead, copy = NULL;
    /* An earlier command may be what fills the host's memory. */
    if (is_read ? next.clEnqueueCopyBuffer(queue, buffer, rig->between, offset, 0, size, waits,
                                           wait_list, &ahead)
                : next.clEnqueueMarkerWithWaitList(queue, waits, wait_list, &ahead))
        return false;
    bool is_done = !next.clWaitForEvents(1, &ahead);
    handle first = event && !is_read ? mark(rig) : NULL;
    is_done = is_done && move(rig, is_read, host, size);
    if (is_read) {
        copy = ahead;
    } else {
        next.clReleaseEvent(ahead);
        is_done = is_done &&
                  !next.clEnqueueCopyBuffer(queue, rig->between, buffer, 0, offset, size, 0, NULL,
                                            &copy) &&
                  !next.clWaitForEvents(1, &copy);
    }
    if (copy && event) {
        span_join(first, copy, is_read ? CL_COMMAND_READ_BUFFER : CL_COMMAND_WRITE_BUFFER);
        span_extend(copy, is_read ? mark(rig) : NULL);
    } else if (first) {
        next.clReleaseEvent(first);
    }
    if (is_done && event)
        *event = copy;
    else if (copy)
        next.clReleaseEvent(copy);
    return is_done;
}

static bool staged(bool is_read, handle queue, handle buffer, size_t offset, size_t size,
                   void *host, EVENTS) {
    const cl_ulong unusual = CL_MEM_USE_HOST_PTR | CL_MEM_ALLOC_HOST_PTR | CL_MEM_HOST_WRITE_ONLY |
                             CL_MEM_HOST_READ_ONLY | CL_MEM_HOST_NO_ACCESS;
    handle context, device;
    cl_ulong flags, device_bytes;
    size_t whole;
    if (!host || ASK(clGetCommandQueueInfo, queue, CL_QUEUE_CONTEXT, context) ||
        ASK(clGetCommandQueueInfo, queue, CL_QUEUE_DEVICE, device) ||
        ASK(clGetDeviceInfo, device, CL_DEVICE_GLOBAL_MEM_SIZE, device_bytes) ||
        ASK(clGetMemObjectInfo, buffer, CL_MEM_FLAGS, flags) ||
        ASK(clGetMemObjectInfo, buffer, CL_MEM_SIZE, whole))
        return false;
    bool is_fit = !(flags & unusual) && size <= whole && offset <= whole - size &&
                  size <= device_bytes / 8 && has_own_memory(device) && has_markers(device) &&
                  usable_cores() > 1 && is_pageable(host);
    struct rig *rig = is_fit ? rig_for(context, device, size) : NULL;
    if (!rig)
        return false;
    bool is_done = stage(rig, is_read, queue, buffer, offset, size, host, waits, wait_list, event);
    count_up(uses, is_done);
    if (is_done)
        shelf_put(&rigs, &rig->item, false);
    else
        discard(&rig->item);
    return is_done;
}

#define TRANSFER(hook, name, is_read) \
    static cl_int hook(handle queue, handle buffer, cl_uint blocks, size_t offset, size_t size, \
                       void *host, EVENTS) { \
        if (blocks && size >= LEAST_BYTES && \
            staged(is_read, queue, buffer, offset, size, host, waits, wait_list, event)) \
            return CL_SUCCESS; \
        return next.name(queue, buffer, blocks, offset, size, host, waits, wait_list, event); \
    }
TRANSFER(read_buffer, clEnqueueReadBuffer, true)
TRANSFER(write_buffer, clEnqueueWriteBuffer, false)

static void *map(handle queue, handle buffer, cl_uint blocks, cl_ulong flags, size_t offset,
                 size_t size, EVENTS, cl_int *status) {
    return noted(next.clEnqueueMapBuffer(queue, buffer, blocks, flags, offset, size, waits,
                                         wait_list, event, status),
                 size);
}

static void *allocate_shared(handle context, cl_ulong flags, size_t size, cl_uint alignment) {
    return noted(next.clSVMAlloc(context, flags, size, alignment), size);
}

static bool take_entry(const struct entry *entry) {
    return (uses = counter_for(entry->name, "substituted", ""));
}

static void start(struct driver *table) {
    shortage_start(table);
    shelf_open(&rigs, table);
    next = *table;
    table->clEnqueueReadBuffer = read_buffer;
    table->clEnqueueWriteBuffer = write_buffer;
    table->clEnqueueMapBuffer = map;
    table->clSVMAlloc = allocate_shared;
}

const struct stage staging = {"pinned-staging", take_entry, start};
