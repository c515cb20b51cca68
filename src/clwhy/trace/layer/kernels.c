/* Kernel objects and their arguments. */
#include "binaries.h"
#include "calls.h"
#include "digest.h"
#include "log.h"
#include "objects.h"
#include "sites.h"
#include "state.h"
#include "unseen.h"

#define PLACED 128 /* the first settings of a kernel's arguments get a site, for its patch */

static struct code *codes[1024];

struct code *code_for(const struct program *program, const char *name) {
    static uint32_t ids;
    uint64_t digest = digest_of_text(program->built, name);
    struct code **bucket = &codes[digest % COUNT(codes)];
    LOCK();
    struct code *code = *bucket;
    while (code && code->digest != digest)
        code = code->next;
    bool is_new = !code && (code = malloc(sizeof *code));
    if (is_new) {
        const char *given = program->recipe ? program->recipe->options : program->options;
        char *options = strdup(given ? given : "");
        *code = (struct code){.next = *bucket, .id = ++ids, .digest = digest,
                              .origin = program->is_specialized ? FROM_BINARY : program->origin,
                              .name = strdup(name), .options = options, .recipe = program->recipe,
                              .options_vary = program->options_vary,
                              .has_parts = program->has_parts};
        *bucket = code;
    }
    UNLOCK();
    struct note note;
    if (is_new && note_begin(&note, "kernel")) {
        note_number(&note, "id", code->id);
        note_number(&note, "digest", digest);
        note_number(&note, "source", program->recipe ? program->recipe->text : program->source);
        note_number(&note, "options_vary", code->options_vary);
        note_number(&note, "has_parts", code->has_parts);
        note_string(&note, "name", name);
        note_string(&note, "options", code->options);
        note_end(&note);
    }
    return code;
}

static struct kernel *adopt(struct call *call, handle made, struct code *code) {
    struct object *object = code ? object_created(call, made, KERNEL) : NULL;
    if (!object)
        return NULL;
    cl_uint count = 0;
    ASK(clGetKernelInfo, made, CL_KERNEL_NUM_ARGS, count);
    struct argument *arguments = calloc(count + 1, sizeof *arguments);
    object->kernel =
        (struct kernel){.code = code, .count = arguments ? count : 0, .arguments = arguments};
    call->record.code = code->id;
    return &object->kernel;
}

static void adopt_from(struct call *call, handle made, handle program) {
    call_returned(call);
    struct object *object = object_get(program, PROGRAM);
    call->record.detail = object ? object->serial : 0;
    struct program unseen = {.built = (uintptr_t)program};
    size_t size = 0;
    if (!made || driver.clGetKernelInfo(made, CL_KERNEL_FUNCTION_NAME, 0, NULL, &size))
        return;
    char *name = calloc(size + 1, 1);
    if (name && !driver.clGetKernelInfo(made, CL_KERNEL_FUNCTION_NAME, size, name, NULL))
        adopt(call, made, code_for(object ? &object->program : &unseen, name));
    free(name);
}

handle hook_clCreateKernel(handle program, const char *name, cl_int *status_out) {
    struct call call;
    cl_int status;
    call_begin(&call, CALL_clCreateKernel);
    handle made = driver.clCreateKernel(program, name, &status);
    adopt_from(&call, made, program);
    return creation_end(&call, made, status, status_out);
}

cl_int hook_clCreateKernelsInProgram(handle program, cl_uint room, handle *made, cl_uint *out) {
    struct call call;
    cl_uint count = 0;
    call_begin(&call, CALL_clCreateKernelsInProgram);
    cl_int status = driver.clCreateKernelsInProgram(program, room, made, &count);
    for (cl_uint at = 0; status == CL_SUCCESS && made && at < count; at++)
        adopt_from(&call, made[at], program);
    if (out && status == CL_SUCCESS)
        *out = count;
    return call_end(&call, status);
}

/* The API does not say which values are objects, so they are known by their addresses. */
static void store(handle kernel, struct argument *argument, size_t size, const void *value) {
    struct object *object = NULL;
    bool is_foreign = false;
    if (value && size == sizeof(handle)) {
        bool is_same_number = argument->kind == VALUE && argument->size == size &&
                              !memcmp(argument->value, value, size);
        memcpy(&argument->object, value, size);
        LOCK();
        object = object_find(argument->object, MEMORY);
        object = object ? object : object_find(argument->object, SAMPLER);
        UNLOCK();
        is_foreign = !object && !is_same_number && is_foreign_object(argument->object, kernel);
    }
    if (value && (size != argument->size || !argument->value)) {
        free(argument->value);
        argument->value = malloc(size);
    } else if (!value) {
        free(argument->value);
        argument->value = NULL;
    }
    if (argument->value)
        memcpy(argument->value, value, size);
    argument->size = size;
    argument->kind = object ? OBJECT : !value ? LOCAL : argument->value ? VALUE : UNKNOWN;
    argument->kind = is_foreign ? UNKNOWN : argument->kind;
    argument->digest = object ? object->serial : value ? digest_of(0, value, size) : size;
}

static void store_indirect(struct kernel *kernel, void *const *pointers, size_t count) {
    free(kernel->indirect);
    kernel->indirect = pointers && count ? malloc(count * sizeof *pointers) : NULL;
    kernel->indirect_count = kernel->indirect ? count : 0;
    if (kernel->indirect)
        memcpy(kernel->indirect, pointers, count * sizeof *pointers);
}

static void store_pointer(struct argument *argument, const void *pointer) {
    argument->kind = SHARED;
    argument->object = (handle)pointer;
    argument->digest = (uintptr_t)pointer;
}

handle hook_clCloneKernel(handle original, cl_int *status_out) {
    struct call call;
    cl_int status;
    call_begin(&call, CALL_clCloneKernel);
    handle made = driver.clCloneKernel(original, &status);
    struct object *object = object_get(original, KERNEL);
    struct kernel *clone = object ? adopt(&call, made, object->kernel.code) : NULL;
    for (cl_uint at = 0; clone && at < clone->count && at < object->kernel.count; at++) {
        const struct argument *argument = &object->kernel.arguments[at];
        if (argument->kind == SHARED)
            store_pointer(&clone->arguments[at], argument->object);
        else if (argument->kind != UNKNOWN)
            store(made, &clone->arguments[at], argument->size, argument->value);
    }
    if (clone) {
        store_indirect(clone, object->kernel.indirect, object->kernel.indirect_count);
        clone->uses_shared = object->kernel.uses_shared;
        clone->reaches_system = object->kernel.reaches_system;
    }
    return creation_end(&call, made, status, status_out);
}

static struct argument *argument_set(struct call *call, handle kernel, cl_uint position,
                                     cl_int status) {
    call_returned(call);
    struct object *object = object_get(kernel, KERNEL);
    call->record.subject = object ? object->serial : 0;
    call->record.code = position;
    call->record.fresh_bytes = object ? object->kernel.code->id : 0;
    if (object && __atomic_load_n(&object->kernel.code->settings, __ATOMIC_RELAXED) < PLACED) {
        __atomic_fetch_add(&object->kernel.code->settings, 1, __ATOMIC_RELAXED);
        call->record.site = calling_site();
    }
    bool is_set = object && status == CL_SUCCESS && position < object->kernel.count;
    return is_set ? &object->kernel.arguments[position] : NULL;
}

cl_int hook_clSetKernelArg(handle kernel, cl_uint position, size_t size, const void *value) {
    struct call call;
    call_begin_unplaced(&call, CALL_clSetKernelArg);
    cl_int status = driver.clSetKernelArg(kernel, position, size, value);
    struct argument *argument = argument_set(&call, kernel, position, status);
    if (argument) {
        store(kernel, argument, size, value);
        call.record.amount = size;
        call.record.event = argument->kind;
        if (argument->kind == VALUE)
            memcpy(&call.record.detail, value, size < 8 ? size : 8);
        else
            call.record.detail = argument->digest;
    }
    return call_end(&call, status);
}

cl_int hook_clSetKernelArgSVMPointer(handle kernel, cl_uint position, const void *pointer) {
    struct call call;
    call_begin_unplaced(&call, CALL_clSetKernelArgSVMPointer);
    cl_int status = driver.clSetKernelArgSVMPointer(kernel, position, pointer);
    struct argument *argument = argument_set(&call, kernel, position, status);
    if (argument && pointer) {
        store_pointer(argument, pointer);
        has_unseen_memory = object_get(kernel, KERNEL)->kernel.uses_shared = true;
    } else if (argument) {
        store(kernel, argument, sizeof pointer, &pointer);
    }
    return call_end(&call, status);
}

cl_int hook_clSetKernelExecInfo(handle kernel, cl_uint what, size_t size, const void *value) {
    has_unseen_memory = true;
    cl_int status = driver.clSetKernelExecInfo(kernel, what, size, value);
    struct object *object = status == CL_SUCCESS ? object_get(kernel, KERNEL) : NULL;
    if (object)
        object->kernel.uses_shared = true;
    if (object && what == CL_KERNEL_EXEC_INFO_SVM_PTRS)
        store_indirect(&object->kernel, value, size / sizeof(void *));
    else if (object && what == CL_KERNEL_EXEC_INFO_SVM_FINE_GRAIN_SYSTEM && value)
        object->kernel.reaches_system = *(const cl_uint *)value;
    return status;
}
