/* Commands that move or fill memory. */
#include "calls.h"
#include "checks.h"
#include "memory.h"
#include "objects.h"
#include "readbacks.h"
#include "shared.h"
#include "state.h"
#include "timing.h"

#define PREPARE(name, blocking) \
    struct call call; \
    command_prepare(&call, CALL_##name, queue, blocking, waits)

#define ENQUEUE(name, ...) \
    command_end(&call, \
                driver.name(queue, __VA_ARGS__, waits, wait_list, command_start(&call, event)), \
                NULL)

static uint64_t region_bytes(sizes region, const struct object *image) {
    uint64_t unit = image ? image->memory.pixel_bytes : 1;
    return region ? unit * region[0] * region[1] * region[2] : 0;
}

static void with_host(struct call *call, const void *host, uint64_t bytes) {
    call->record.amount = bytes;
    call->record.flags |= is_mapped(host) ? FLAG_PINNED : 0;
}

cl_int hook_clEnqueueReadBuffer(handle queue, handle buffer, cl_uint blocking, size_t offset,
                                size_t size, void *host, EVENTS) {
    PREPARE(clEnqueueReadBuffer, blocking);
    with_host(&call, host, size);
    struct object *memory = command_uses(&call, buffer, READS);
    check_transfer(&call, memory, offset, host, waits, wait_list);
    note_buffer_read(queue, buffer, offset, size, waits, wait_list);
    cl_int status = ENQUEUE(clEnqueueReadBuffer, buffer, blocking, offset, size, host);
    if (status == CL_SUCCESS && blocking)
        remember_transfer(&call, memory, offset, host);
    return status;
}

cl_int hook_clEnqueueWriteBuffer(handle queue, handle buffer, cl_uint blocking, size_t offset,
                                 size_t size, void *host, EVENTS) {
    PREPARE(clEnqueueWriteBuffer, blocking);
    with_host(&call, host, size);
    check_transfer(&call, object_get(buffer, MEMORY), offset, host, waits, wait_list);
    command_uses(&call, buffer, UPLOADS);
    return ENQUEUE(clEnqueueWriteBuffer, buffer, blocking, offset, size, host);
}

#define RECTANGLE(name, use) \
    cl_int hook_##name(handle queue, handle buffer, cl_uint blocking, sizes origin, \
                       sizes host_origin, sizes region, size_t row, size_t slice, size_t host_row, \
                       size_t host_slice, void *host, EVENTS) { \
        PREPARE(name, blocking); \
        command_uses(&call, buffer, use); \
        with_host(&call, host, region_bytes(region, NULL)); \
        if (use == READS) \
            note_rectangle_read(queue, buffer, origin, region, row, slice, waits, wait_list); \
        return ENQUEUE(name, buffer, blocking, origin, host_origin, region, row, slice, host_row, \
                       host_slice, host); \
    }

RECTANGLE(clEnqueueReadBufferRect, READS)
RECTANGLE(clEnqueueWriteBufferRect, WRITES)

#define PIXELS(name, use) \
    cl_int hook_##name(handle queue, handle image, cl_uint blocking, sizes origin, sizes region, \
                       size_t row, size_t slice, void *host, EVENTS) { \
        PREPARE(name, blocking); \
        with_host(&call, host, region_bytes(region, command_uses(&call, image, use))); \
        if (use == READS) \
            note_image_read(queue, image, origin, region, waits, wait_list); \
        return ENQUEUE(name, image, blocking, origin, region, row, slice, host); \
    }

PIXELS(clEnqueueReadImage, READS)
PIXELS(clEnqueueWriteImage, WRITES)

cl_int hook_clEnqueueCopyBuffer(handle queue, handle from, handle to, size_t from_offset,
                                size_t to_offset, size_t size, EVENTS) {
    PREPARE(clEnqueueCopyBuffer, false);
    command_uses(&call, from, READS);
    command_uses(&call, to, WRITES);
    call.record.amount = size;
    return ENQUEUE(clEnqueueCopyBuffer, from, to, from_offset, to_offset, size);
}

cl_int hook_clEnqueueCopyBufferRect(handle queue, handle from, handle to, sizes from_origin,
                                    sizes to_origin, sizes region, size_t from_row,
                                    size_t from_slice, size_t to_row, size_t to_slice, EVENTS) {
    PREPARE(clEnqueueCopyBufferRect, false);
    command_uses(&call, from, READS);
    command_uses(&call, to, WRITES);
    call.record.amount = region_bytes(region, NULL);
    return ENQUEUE(clEnqueueCopyBufferRect, from, to, from_origin, to_origin, region, from_row,
                   from_slice, to_row, to_slice);
}

cl_int hook_clEnqueueCopyImage(handle queue, handle from, handle to, sizes from_origin,
                               sizes to_origin, sizes region, EVENTS) {
    PREPARE(clEnqueueCopyImage, false);
    command_uses(&call, from, READS);
    call.record.amount = region_bytes(region, command_uses(&call, to, WRITES));
    return ENQUEUE(clEnqueueCopyImage, from, to, from_origin, to_origin, region);
}

cl_int hook_clEnqueueCopyImageToBuffer(handle queue, handle from, handle to, sizes origin,
                                       sizes region, size_t offset, EVENTS) {
    PREPARE(clEnqueueCopyImageToBuffer, false);
    call.record.amount = region_bytes(region, command_uses(&call, from, READS));
    command_uses(&call, to, WRITES);
    return ENQUEUE(clEnqueueCopyImageToBuffer, from, to, origin, region, offset);
}

cl_int hook_clEnqueueCopyBufferToImage(handle queue, handle from, handle to, size_t offset,
                                       sizes origin, sizes region, EVENTS) {
    PREPARE(clEnqueueCopyBufferToImage, false);
    command_uses(&call, from, READS);
    call.record.amount = region_bytes(region, command_uses(&call, to, WRITES));
    return ENQUEUE(clEnqueueCopyBufferToImage, from, to, offset, origin, region);
}

cl_int hook_clEnqueueFillBuffer(handle queue, handle buffer, const void *pattern,
                                size_t pattern_size, size_t offset, size_t size, EVENTS) {
    PREPARE(clEnqueueFillBuffer, false);
    command_uses(&call, buffer, WRITES);
    call.record.amount = size;
    return ENQUEUE(clEnqueueFillBuffer, buffer, pattern, pattern_size, offset, size);
}

cl_int hook_clEnqueueFillImage(handle queue, handle image, const void *colour, sizes origin,
                               sizes region, EVENTS) {
    PREPARE(clEnqueueFillImage, false);
    call.record.amount = region_bytes(region, command_uses(&call, image, WRITES));
    return ENQUEUE(clEnqueueFillImage, image, colour, origin, region);
}

cl_int hook_clEnqueueMigrateMemObjects(handle queue, cl_uint count, const handle *objects,
                                       cl_ulong flags, EVENTS) {
    PREPARE(clEnqueueMigrateMemObjects, false);
    for (cl_uint at = 0; objects && at < count; at++) {
        struct object *object = command_uses(&call, objects[at], flags ? WRITES : READS);
        call.record.amount += object ? object->memory.size : 0;
    }
    return ENQUEUE(clEnqueueMigrateMemObjects, count, objects, flags);
}

static enum use use_of_map(cl_ulong flags) { return flags == CL_MAP_READ ? READS : WRITES; }

static void *mapped(struct call *call, handle memory, void *host, cl_int status,
                    cl_int *status_out) {
    count_mapping(memory, host != NULL);
    command_end(call, status, NULL);
    mapping_add(host, call->record.amount);
    if (status_out)
        *status_out = status;
    return host;
}

void *hook_clEnqueueMapBuffer(handle queue, handle buffer, cl_uint blocking, cl_ulong flags,
                              size_t offset, size_t size, EVENTS, cl_int *status_out) {
    cl_int status;
    PREPARE(clEnqueueMapBuffer, blocking);
    if (flags & CL_MAP_READ)
        note_buffer_read(queue, buffer, offset, size, waits, wait_list);
    command_uses(&call, buffer, use_of_map(flags));
    call.record.amount = size;
    void *host = driver.clEnqueueMapBuffer(queue, buffer, blocking, flags, offset, size, waits,
                                           wait_list, command_start(&call, event), &status);
    return mapped(&call, buffer, host, status, status_out);
}

void *hook_clEnqueueMapImage(handle queue, handle image, cl_uint blocking, cl_ulong flags,
                             sizes origin, sizes region, size_t *row, size_t *slice, EVENTS,
                             cl_int *status_out) {
    cl_int status;
    PREPARE(clEnqueueMapImage, blocking);
    if (flags & CL_MAP_READ)
        note_image_read(queue, image, origin, region, waits, wait_list);
    call.record.amount = region_bytes(region, command_uses(&call, image, use_of_map(flags)));
    void *host = driver.clEnqueueMapImage(queue, image, blocking, flags, origin, region, row, slice,
                                          waits, wait_list, command_start(&call, event), &status);
    return mapped(&call, image, host, status, status_out);
}

cl_int hook_clEnqueueUnmapMemObject(handle queue, handle memory, void *host, EVENTS) {
    PREPARE(clEnqueueUnmapMemObject, false);
    command_uses(&call, memory, WRITES);
    count_mapping(memory, -1);
    mapping_remove(host);
    return ENQUEUE(clEnqueueUnmapMemObject, memory, host);
}

cl_int hook_clEnqueueSVMMemcpy(handle queue, cl_uint blocking, void *to, const void *from,
                               size_t size, EVENTS) {
    PREPARE(clEnqueueSVMMemcpy, blocking);
    if (is_mapped(from) && !is_mapped(to))
        note_shared_read(queue, from, size, waits, wait_list);
    call.record.amount = size;
    shared_version++;
    return ENQUEUE(clEnqueueSVMMemcpy, blocking, to, from, size);
}

cl_int hook_clEnqueueSVMMemFill(handle queue, void *memory, const void *pattern,
                                size_t pattern_size, size_t size, EVENTS) {
    PREPARE(clEnqueueSVMMemFill, false);
    call.record.amount = size;
    shared_version++;
    return ENQUEUE(clEnqueueSVMMemFill, memory, pattern, pattern_size, size);
}

cl_int hook_clEnqueueSVMMap(handle queue, cl_uint blocking, cl_ulong flags, void *memory,
                            size_t size, EVENTS) {
    PREPARE(clEnqueueSVMMap, blocking);
    if (flags & CL_MAP_READ)
        note_shared_read(queue, memory, size, waits, wait_list);
    call.record.amount = size;
    return ENQUEUE(clEnqueueSVMMap, blocking, flags, memory, size);
}

cl_int hook_clEnqueueSVMUnmap(handle queue, void *memory, EVENTS) {
    PREPARE(clEnqueueSVMUnmap, false);
    return ENQUEUE(clEnqueueSVMUnmap, memory);
}

cl_int hook_clEnqueueNativeKernel(handle queue, void *function, void *arguments, size_t size,
                                  cl_uint count, const handle *buffers, const void **places,
                                  EVENTS) {
    PREPARE(clEnqueueNativeKernel, false);
    for (cl_uint at = 0; buffers && at < count; at++)
        command_uses(&call, buffers[at], WRITES);
    return ENQUEUE(clEnqueueNativeKernel, function, arguments, size, count, buffers, places);
}
