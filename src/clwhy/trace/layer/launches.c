/* Kernel launches. */
#include "calls.h"
#include "checks.h"
#include "digest.h"
#include "launch.h"
#include "log.h"
#include "memory.h"
#include "objects.h"
#include "selection.h"
#include "shared.h"
#include "state.h"
#include "timing.h"
#include "unseen.h"

static uint64_t log_geometry(struct launch *launch) {
    struct record record = {.call = RECORD_GEOMETRY, .thread = thread.id};
    uint64_t items = 1;
    record.code = launch->call.record.subject;
    record.geometry.dimensions = launch->dimensions;
    for (cl_uint d = 0; d < launch->dimensions; d++) {
        items *= record.geometry.global[d] = launch->global[d];
        record.geometry.offset[d] = launch->offset ? launch->offset[d] : 0;
        record.geometry.local[d] = launch->local ? launch->local[d] : 0;
    }
    uint64_t digest = digest_of(0, &record.geometry, sizeof record.geometry);
    if (digest != launch->kernel->geometry)
        log_append(&record);
    launch->call.record.amount = items;
    return launch->kernel->geometry = digest;
}

/* Finds its memory, and a signature that only launches with the same arguments share. */
static void gather(struct launch *launch) {
    struct record *record = &launch->call.record;
    uint64_t signature = mix(launch->kernel->code->digest, log_geometry(launch));
    launch->is_known = true;
    LOCK();
    launch->number = ++launch->kernel->code->launches;
    for (cl_uint position = 0; position < launch->kernel->count; position++) {
        const struct argument *argument = &launch->kernel->arguments[position];
        signature = mix(signature, argument->digest);
        launch->is_known &= argument->kind != UNKNOWN;
        if (argument->kind != OBJECT)
            continue;
        struct object *memory = object_find(argument->object, MEMORY);
        if (memory && memory->serial == argument->digest && launch->count < MOST_OBJECTS) {
            launch->memories[launch->count++] = memory;
            if (changes_unseen(memory))
                record->flags |= FLAG_HOST_DATA;
        } else if (!object_find(argument->object, SAMPLER)) {
            launch->is_known = false;
        }
    }
    UNLOCK();
    record->flags |= launch->is_known && !has_unseen_memory ? 0 : FLAG_HOST_DATA;
    record->detail = signature;
}

/* What a retry with other groups has in common with the launch that was refused. */
static uint64_t work_of(const struct launch *launch) {
    uint64_t work = 1;
    for (cl_uint d = 0; launch->offset && d < launch->dimensions; d++)
        work += mix(d, launch->offset[d]) - mix(d, 0);
    for (cl_uint position = 0; position < launch->kernel->count; position++)
        if (launch->kernel->arguments[position].kind != LOCAL)
            work = mix(work, launch->kernel->arguments[position].digest);
    return work;
}

/* Under the lock. Other groups may round the size to another multiple. */
static void match_retry(struct launch *launch, struct code *code, cl_int status) {
    struct record *record = &launch->call.record;
    if (status == CL_SUCCESS && code->rejected.work && code->rejected.work == work_of(launch) &&
        record->amount > code->rejected.items / 2)
        record->flags |= FLAG_RETRY;
    code->rejected.work = status == CL_SUCCESS ? 0 : work_of(launch);
    code->rejected.items = record->amount;
}

static void prepare(struct launch *launch, int number, handle queue, handle kernel) {
    command_prepare(&launch->call, number, queue, false, launch->waits);
    struct object *object = object_get(kernel, KERNEL);
    launch->kernel = NULL;
    launch->kernel_handle = kernel;
    launch->count = 0;
    launch->checking = NULL;
    if (!object) {
        if (kernel)
            has_unseen_memory = true;
        return;
    }
    launch->call.record.subject = object->serial;
    launch->call.record.code = object->kernel.code->id;
    if (!launch->global || launch->dimensions < 1 || launch->dimensions > 3)
        return;
    launch->kernel = &object->kernel;
    gather(launch);
    consider_capture(launch);
    check_before_launch(launch);
    LOCK();
    await_pauses(launch->memories, launch->count);
    for (unsigned at = 0; at < launch->count; at++) {
        root_used(&launch->call, launch->memories[at]->memory.root);
        if (is_writable(launch->memories[at]))
            write_begins(&launch->call, launch->memories[at]->memory.root);
    }
    if (!launch->checking && !(launch->call.record.flags & FLAG_NO_EFFECT))
        launch_changes_memory(launch);
    launch_count++;
    UNLOCK();
}

static cl_int finish(struct launch *launch, cl_int status) {
    struct code *code = launch->kernel ? launch->kernel->code : NULL;
    call_returned(&launch->call);
    if (code) {
        LOCK();
        for (unsigned at = 0; at < launch->count; at++)
            launch->memories[at]->memory.root->memory.writing -= is_writable(launch->memories[at]);
        match_retry(launch, code, status);
        if (launch->kernel->uses_shared)
            shared_version++;
        UNLOCK();
    }
    command_end(&launch->call, status, code);
    if (code)
        check_after_launch(launch, status);
    if (code && status != CL_SUCCESS && launch->call.record.flags & FLAG_CAPTURED)
        code->capture.items = 0; /* any later launch is a better one */
    return status;
}

cl_int hook_clEnqueueNDRangeKernel(handle queue, handle kernel, cl_uint dimensions, sizes offset,
                                   sizes global, sizes local, EVENTS) {
    struct launch launch; /* large, so not cleared */
    launch.dimensions = dimensions;
    launch.offset = offset;
    launch.global = global;
    launch.local = local;
    launch.waits = waits;
    launch.wait_list = wait_list;
    prepare(&launch, CALL_clEnqueueNDRangeKernel, queue, kernel);
    event = command_start(&launch.call, event);
    return finish(&launch, driver.clEnqueueNDRangeKernel(queue, kernel, dimensions, offset, global,
                                                         local, waits, wait_list, event));
}

cl_int hook_clEnqueueTask(handle queue, handle kernel, EVENTS) {
    static const size_t one = 1;
    struct launch launch = {
        .dimensions = 1, .global = &one, .local = &one, .waits = waits, .wait_list = wait_list};
    prepare(&launch, CALL_clEnqueueTask, queue, kernel);
    event = command_start(&launch.call, event);
    return finish(&launch, driver.clEnqueueTask(queue, kernel, waits, wait_list, event));
}
