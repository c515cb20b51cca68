/* Programs and their builds. Digests tell the reader which builds were the same. */
#include "binaries.h"
#include "calls.h"
#include "digest.h"
#include "objects.h"
#include "state.h"
#include "steps.h"
#include "texts.h"

static uint64_t digest_of_programs(cl_uint count, const handle *programs) {
    uint64_t digest = 0;
    for (cl_uint at = 0; programs && at < count; at++) {
        struct object *object = object_get(programs[at], PROGRAM);
        digest = mix(digest, object ? object->program.built : (uintptr_t)programs[at]);
    }
    return digest;
}

static struct object *adopt(struct call *call, handle made, enum origin origin, uint64_t text) {
    struct object *object = object_created(call, made, PROGRAM);
    call->record.detail = text;
    if (object)
        object->program = (struct program){.origin = origin, .text = text, .built = text};
    return object;
}

handle hook_clCreateProgramWithSource(handle context, cl_uint count, const char **strings,
                                      sizes lengths, cl_int *status_out) {
    struct call call;
    cl_int status;
    call_begin(&call, CALL_clCreateProgramWithSource);
    handle made = driver.clCreateProgramWithSource(context, count, strings, lengths, &status);
    uint64_t text = made ? digest_of_strings(count, strings, lengths) : 0;
    struct object *object = adopt(&call, made, FROM_SOURCE, text);
    if (object)
        note_source(object->program.source = text, count, strings, lengths);
    return creation_end(&call, made, status, status_out);
}

/* The binaries for several devices need not come from one source. */
static const struct recipe *common_recipe(cl_uint count, const char **binaries, sizes lengths) {
    const struct recipe *first = recipe_of(binaries[0], lengths[0]);
    for (cl_uint at = 1; first && at < count; at++) {
        const struct recipe *other = recipe_of(binaries[at], lengths[at]);
        if (!other || strcmp(other->source, first->source) ||
            strcmp(other->options, first->options))
            return NULL;
    }
    return first;
}

handle hook_clCreateProgramWithBinary(handle context, cl_uint count, const handle *devices,
                                      sizes lengths, const char **binaries, cl_int *each,
                                      cl_int *status_out) {
    struct call call;
    cl_int status;
    call_begin(&call, CALL_clCreateProgramWithBinary);
    handle made =
        driver.clCreateProgramWithBinary(context, count, devices, lengths, binaries, each, &status);
    uint64_t text = made ? digest_of_strings(count, binaries, lengths) : 0;
    struct object *object = adopt(&call, made, FROM_BINARY, text);
    if (object)
        object->program.recipe = common_recipe(count, binaries, lengths);
    /* This process made it; or it has the files that PoCL compiles for a launch. */
    call.record.code = object && (object->program.recipe ||
                                  memmem(binaries[0], lengths[0], "-goffs0", strlen("-goffs0")));
    return creation_end(&call, made, status, status_out);
}

handle hook_clCreateProgramWithIL(handle context, const void *il, size_t size, cl_int *status_out) {
    struct call call;
    cl_int status;
    call_begin(&call, CALL_clCreateProgramWithIL);
    handle made = driver.clCreateProgramWithIL(context, il, size, &status);
    adopt(&call, made, FROM_IL, made ? digest_of(0, il, size) : 0);
    return creation_end(&call, made, status, status_out);
}

/* Another constant makes another program. */
cl_int hook_clSetProgramSpecializationConstant(handle program, cl_uint id, size_t size,
                                               const void *value) {
    cl_int status = driver.clSetProgramSpecializationConstant(program, id, size, value);
    struct object *object = status == CL_SUCCESS && value ? object_get(program, PROGRAM) : NULL;
    if (object) {
        object->program.text = digest_of(mix(object->program.text, id), value, size);
        object->program.is_specialized = true;
    }
    return status;
}

/* Before the build: its callback may already create kernels. */
static void describe_build(struct call *call, handle program, cl_uint count, const handle *devices,
                           const char *options, uint64_t headers) {
    struct object *object = object_get(program, PROGRAM);
    if (!object)
        return;
    handle all[MOST_DEVICES];
    size_t size = 0;
    if (driver.clGetProgramInfo(program, CL_PROGRAM_DEVICES, sizeof all, all, &size))
        size = 0;
    size_t known = size / sizeof *all;
    size = devices ? count * sizeof *devices : size;
    options = options ? options : "";
    LOCK(); /* threads may build one program for different devices */
    const char *before = object->program.options;
    bool is_for_some = devices && count < known;
    object->program.options_vary =
        is_for_some && before && (object->program.options_vary || strcmp(before, options));
    if (object->program.origin == FROM_SOURCE)
        object->program.recipe = NULL;
    free(object->program.options);
    object->program.options = strdup(options);
    object->program.built = digest_of_text(object->program.text + headers, options);
    call->record.subject = object->serial;
    call->record.amount = digest_of(0, devices ? devices : all, size) >> 8; /* which devices */
    call->record.detail = mix(object->program.built, call->record.amount);
    UNLOCK();
}

static cl_int build_end(struct call *call, handle program, void *notify, cl_int status) {
    struct object *object = object_get(program, PROGRAM);
    if (object)
        object->program.unsettled = notify && status == CL_SUCCESS ? call->record.site + 1 : 0;
    call_end(call, status);
    thread.depth++;
    if (status != CL_SUCCESS)
        note_build_log(call, program);
    thread.depth--;
    return status;
}

/* A build with a callback may return before it fails. The program learns of that here. */
cl_int hook_clGetProgramBuildInfo(handle program, handle device, QUERY) {
    cl_int status = driver.clGetProgramBuildInfo(program, device, what, size, value, size_out);
    bool failed = status == CL_SUCCESS && what == CL_PROGRAM_BUILD_STATUS && value &&
                  *(cl_int *)value == CL_BUILD_ERROR;
    struct object *object = failed ? object_get(program, PROGRAM) : NULL;
    if (object && object->program.unsettled) {
        struct call call;
        call_begin_unplaced(&call, CALL_clBuildProgram);
        call.record.site = object->program.unsettled - 1;
        call.record.subject = object->serial;
        build_end(&call, program, NULL, CL_BUILD_PROGRAM_FAILURE);
    }
    return status;
}

cl_int hook_clBuildProgram(handle program, cl_uint count, const handle *devices,
                           const char *options, void *notify, void *data) {
    struct call call;
    call_prepare(&call, CALL_clBuildProgram);
    describe_build(&call, program, count, devices, options, 0);
    call_start(&call);
    cl_int status = driver.clBuildProgram(program, count, devices, options, notify, data);
    return build_end(&call, program, notify, status);
}

cl_int hook_clCompileProgram(handle program, cl_uint count, const handle *devices,
                             const char *options, cl_uint header_count, const handle *headers,
                             const char **names, void *notify, void *data) {
    struct call call;
    call_prepare(&call, CALL_clCompileProgram);
    uint64_t included = digest_of_programs(header_count, headers);
    describe_build(&call, program, count, devices, options, included + 1);
    struct object *object = object_get(program, PROGRAM);
    if (object)
        object->program.recipe = compiled_recipe(object, header_count, headers, names);
    call_start(&call);
    cl_int status = driver.clCompileProgram(program, count, devices, options, header_count, headers,
                                            names, notify, data);
    return build_end(&call, program, notify, status);
}

handle hook_clLinkProgram(handle context, cl_uint count, const handle *devices, const char *options,
                          cl_uint part_count, const handle *parts, void *notify, void *data,
                          cl_int *status_out) {
    struct call call;
    cl_int status;
    call_begin(&call, CALL_clLinkProgram);
    handle made = driver.clLinkProgram(context, count, devices, options, part_count, parts, notify,
                                       data, &status);
    struct object *object = adopt(&call, made, FROM_BINARY, digest_of_programs(part_count, parts));
    describe_build(&call, made, count, devices, options, 0);
    if (object && status == CL_SUCCESS) {
        object->program.recipe = linked_recipe(object, part_count, parts);
        object->program.has_parts = part_count > 1;
    }
    build_end(&call, made, notify, status);
    if (status_out)
        *status_out = status;
    return made;
}
