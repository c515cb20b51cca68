/* Several threads move a large, blocking transfer through pinned memory. One gains nothing: the
 * driver does the same, and the host's copy is the limit.
 *
 * What exceeds the pinned memory goes in pieces, to or from a buffer of the stage's own. So the
 * program's queue still gets a single command, a copy, and no other can come between the pieces.
 */
#include "callbacks.h"
#include "copiers.h"
#include "counters.h"
#include "ending.h"
#include "now.h"
#include "own_queues.h"
#include "platform.h"
#include "shortage.h"
#include "spans.h"

#define LEAST_BYTES (1 << 20)
#define PIECE_BYTES (4 << 20)
#define PINNED_BYTES (2 * PIECE_BYTES)
#define UNSTAGED_BYTES (128 << 20) /* pinning takes about as long as moving these */
#define SAMPLES 2
#define MOST_LOSSES 3
#define MOST_WINS 16 /* so that a busy moment does not end it */

struct transfer {
    bool is_read;
    handle queue, buffer;
    size_t offset, size;
    char *host;
};

/* Staging loses where the cores or the device are busy, so it races the driver: for each direction,
 * and each power of two of the size. A pace is in nanoseconds a MiB. */
static struct race {
    _Atomic uint64_t plain_pace;
    _Atomic int samples, losses; /* the latter less the wins */
} races[2][64];
static _Atomic uint64_t moved_bytes, pinnings;

struct rig {
    struct item item;
    handle queue, pinned, between;
    char *mapped;
    size_t room; /* of `between` */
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
    struct rig *rig = shelf_take(&rigs, context, (uintptr_t)device);
    if (!rig) {
        if (moved_bytes / UNSTAGED_BYTES <= pinnings || !(rig = calloc(1, sizeof *rig)))
            return NULL;
        pinnings++;
        rig->item = (struct item){.context = context, .key = (uintptr_t)device};
        rig->queue = driver.clCreateCommandQueue(context, device, CL_QUEUE_PROFILING_ENABLE, NULL);
        rig->pinned =
            driver.clCreateBuffer(context, CL_MEM_ALLOC_HOST_PTR, PINNED_BYTES, NULL, NULL);
        if (rig->queue && rig->pinned)
            rig->mapped =
                driver.clEnqueueMapBuffer(rig->queue, rig->pinned, true, CL_MAP_READ | CL_MAP_WRITE,
                                          0, PINNED_BYTES, 0, NULL, NULL, NULL);
    }
    if (size > PINNED_BYTES && rig->room < size) {
        if (rig->between)
            driver.clReleaseMemObject(rig->between);
        rig->between = driver.clCreateBuffer(context, CL_MEM_READ_WRITE, size, NULL, NULL);
        rig->item.bytes = rig->room = size;
    }
    if (rig->mapped && (rig->between || !rig->room))
        return rig;
    discard(&rig->item);
    return NULL;
}

static size_t piece_at(const struct transfer *asked, size_t at) {
    return asked->size - at < PIECE_BYTES ? asked->size - at : PIECE_BYTES;
}

/* Through two slots in turn. */
static bool move(const struct rig *rig, const struct transfer *asked) {
    handle moving[2] = {0};
    bool has_failed = false;
    for (size_t at = 0, turn = 0; at < asked->size || moving[0] || moving[1];
         at += PIECE_BYTES, turn ^= 1) {
        char *slot = rig->mapped + turn * PIECE_BYTES;
        if (moving[turn]) {
            size_t earlier = at - PINNED_BYTES;
            has_failed |= driver.clWaitForEvents(1, &moving[turn]) != CL_SUCCESS;
            driver.clReleaseEvent(moving[turn]);
            moving[turn] = NULL;
            if (asked->is_read && !has_failed)
                copy_together(asked->host + earlier, slot, piece_at(asked, earlier));
        }
        if (at >= asked->size || has_failed)
            continue;
        if (!asked->is_read)
            copy_together(slot, asked->host + at, piece_at(asked, at));
        handle made;
        has_failed = (asked->is_read ? driver.clEnqueueReadBuffer : driver.clEnqueueWriteBuffer)(
            rig->queue, rig->between, false, at, piece_at(asked, at), slot, 0, NULL, &made);
        moving[turn] = has_failed ? NULL : made;
        driver.clFlush(rig->queue);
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

static cl_int plainly(const struct transfer *asked, EVENTS) {
    return (asked->is_read ? next.clEnqueueReadBuffer : next.clEnqueueWriteBuffer)(
        asked->queue, asked->buffer, true, asked->offset, asked->size, asked->host, waits,
        wait_list, event);
}

static bool at_once(const struct rig *rig, const struct transfer *asked, handle *command) {
    struct transfer pinned = *asked;
    pinned.host = rig->mapped;
    if (asked->is_read)
        copiers_wake();
    else
        copy_together(pinned.host, asked->host, asked->size);
    if (plainly(&pinned, 0, NULL, command))
        return false;
    if (asked->is_read)
        copy_together(asked->host, pinned.host, asked->size);
    return true;
}

static bool in_pieces(const struct rig *rig, const struct transfer *asked, handle *command) {
    bool is_read = asked->is_read;
    return (is_read || move(rig, asked)) &&
           !next.clEnqueueCopyBuffer(asked->queue, is_read ? asked->buffer : rig->between,
                                     is_read ? rig->between : asked->buffer,
                                     is_read ? asked->offset : 0, is_read ? 0 : asked->offset,
                                     asked->size, 0, NULL, command) &&
           !next.clWaitForEvents(1, command) && (!is_read || move(rig, asked));
}

/* Its event includes the host's copying. After a failure, the plain one can follow. */
static bool stage(const struct rig *rig, const struct transfer *asked, handle *event) {
    bool is_read = asked->is_read;
    handle first = event && !is_read ? mark(rig) : NULL, command = NULL;
    bool is_done = asked->size > PINNED_BYTES ? in_pieces(rig, asked, &command)
                                              : at_once(rig, asked, event ? &command : NULL);
    if (is_done && event) {
        span_join(first, command, is_read ? CL_COMMAND_READ_BUFFER : CL_COMMAND_WRITE_BUFFER);
        span_extend(*event = command, is_read ? mark(rig) : NULL);
        return true;
    }
    if (first)
        next.clReleaseEvent(first);
    if (command)
        next.clReleaseEvent(command);
    return is_done;
}

static bool is_fit(const struct transfer *asked, handle *context, handle *device) {
    const cl_ulong unusual = CL_MEM_USE_HOST_PTR | CL_MEM_ALLOC_HOST_PTR | CL_MEM_HOST_WRITE_ONLY |
                             CL_MEM_HOST_READ_ONLY | CL_MEM_HOST_NO_ACCESS;
    cl_ulong properties, flags, device_bytes;
    size_t whole, size = asked->size;
    if (ASK(clGetCommandQueueInfo, asked->queue, CL_QUEUE_CONTEXT, *context) ||
        ASK(clGetCommandQueueInfo, asked->queue, CL_QUEUE_DEVICE, *device) ||
        ASK(clGetCommandQueueInfo, asked->queue, CL_QUEUE_PROPERTIES, properties) ||
        ASK(clGetDeviceInfo, *device, CL_DEVICE_GLOBAL_MEM_SIZE, device_bytes) ||
        ASK(clGetMemObjectInfo, asked->buffer, CL_MEM_FLAGS, flags) ||
        ASK(clGetMemObjectInfo, asked->buffer, CL_MEM_SIZE, whole))
        return false;
    return asked->host && !(properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE) &&
           !(flags & unusual) && size <= whole && asked->offset <= whole - size &&
           size <= device_bytes / 8 && has_own_memory(*device) && has_markers(*device) &&
           usable_cores() > 1 && is_pageable(asked->host);
}

/* An earlier command may be what fills the host's memory; nor is its time the transfer's. */
static bool await_turn(handle queue, cl_uint waits, const handle *wait_list) {
    handle ahead;
    if (next.clEnqueueMarkerWithWaitList(queue, waits, wait_list, &ahead))
        return false;
    bool has_come = !next.clWaitForEvents(1, &ahead);
    next.clReleaseEvent(ahead);
    return has_come;
}

static cl_int transfer(const struct transfer *asked, EVENTS) {
    struct race *race = &races[asked->is_read][63 - __builtin_clzll(asked->size)];
    handle context, device;
    if (race->losses >= MOST_LOSSES || is_ending || is_in_callback() ||
        !is_fit(asked, &context, &device) || (moved_bytes += asked->size) < UNSTAGED_BYTES)
        return plainly(asked, waits, wait_list, event);
    bool is_sample = race->samples < SAMPLES;
    struct rig *rig = is_sample ? NULL : rig_for(context, device, asked->size);
    bool is_timed = (is_sample || rig) && await_turn(asked->queue, waits, wait_list);
    uint64_t start_ns = now_ns();
    bool is_staged = is_timed && rig && stage(rig, asked, event);
    cl_int status = is_staged ? CL_SUCCESS : plainly(asked, waits, wait_list, event);
    uint64_t pace = ((now_ns() - start_ns) << 10) / (asked->size >> 10);
    if (is_timed && is_sample && !status && (!race->samples++ || pace < race->plain_pace))
        race->plain_pace = pace;
    if (is_staged) {
        race->losses += pace > race->plain_pace ? 1 : -(race->losses > -MOST_WINS);
        count_up(uses, 1);
        shelf_put(&rigs, &rig->item, false);
    } else if (rig) {
        discard(&rig->item);
    }
    return status;
}

#define TRANSFER(hook, name, is_read) \
    static cl_int hook(handle queue, handle buffer, cl_uint blocks, size_t offset, size_t size, \
                       void *host, EVENTS) { \
        const struct transfer asked = {is_read, queue, buffer, offset, size, host}; \
        if (blocks && size >= LEAST_BYTES) \
            return transfer(&asked, waits, wait_list, event); \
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
    callbacks_start(table);
    shelf_open(&rigs, table);
    next = *table;
    table->clEnqueueReadBuffer = read_buffer;
    table->clEnqueueWriteBuffer = write_buffer;
    table->clEnqueueMapBuffer = map;
    table->clSVMAlloc = allocate_shared;
}

const struct stage staging = {"pinned-staging", take_entry, start};
