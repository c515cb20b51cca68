/* A program that repeats an earlier build stays unbuilt, and a twin answers for it.
 *
 * The twin is the stage's own, so nothing that the program does can change it. Those of a context
 * share one, unless they may have variables of their own. Other twins come from a binary.
 */
#include "counters.h"
#include "digest.h"
#include "includes.h"
#include "shelf.h"
#include "table.h"

#define MOST_BINARY_BYTES (256 << 20)

struct program {
    handle handle, twin;
    char *log; /* of the source, where the twin has none */
    _Atomic unsigned kernels;
};

/* One that has succeeded. */
struct build {
    struct item item;
    unsigned twins;
    char *binary, *log;
};

struct twin {
    struct item item;
    handle handle;
};

static struct driver next;
static struct table programs, kernels; /* both lead to a program, which each kernel holds */
static counter *uses;

static void discard_build(struct item *item) {
    free(((struct build *)item)->binary);
    free(((struct build *)item)->log);
    free(item);
}

static void discard_twin(struct item *item) {
    next.clReleaseProgram(((struct twin *)item)->handle);
    free(item);
}

static struct shelf builds = {discard_build, 1024}, twins = {discard_twin, 64};

static char *source_of(handle program) {
    size_t size = 0;
    next.clGetProgramInfo(program, CL_PROGRAM_SOURCE, 0, NULL, &size);
    char *source = size ? calloc(size + 1, 1) : NULL;
    if (source && !next.clGetProgramInfo(program, CL_PROGRAM_SOURCE, size, source, NULL))
        return source;
    free(source);
    return NULL;
}

static void keep_log(struct build *build, handle twin, handle device) {
    size_t size = 0;
    next.clGetProgramBuildInfo(twin, device, CL_PROGRAM_BUILD_LOG, 0, NULL, &size);
    if ((build->log = calloc(size + 1, 1)))
        next.clGetProgramBuildInfo(twin, device, CL_PROGRAM_BUILD_LOG, size, build->log, NULL);
}

static void keep_binary(struct build *build, handle twin) {
    size_t size = 0;
    next.clGetProgramInfo(twin, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, NULL);
    char *binary = size ? malloc(size) : NULL;
    if (binary && !next.clGetProgramInfo(twin, CL_PROGRAM_BINARIES, sizeof binary, &binary, NULL)) {
        build->binary = binary;
        build->item.bytes = size;
    } else {
        free(binary);
    }
}

static handle built(handle program, const char *options) {
    if (!program || !next.clBuildProgram(program, 0, NULL, options, NULL, NULL))
        return program;
    next.clReleaseProgram(program);
    return NULL;
}

static handle new_twin(struct build *build, handle context, handle device, const char *source,
                       const char *options) {
    const char *binary = build->binary;
    size_t size = build->item.bytes;
    if (binary) {
        count_up(uses, 1);
        return built(
            next.clCreateProgramWithBinary(context, 1, &device, &size, &binary, NULL, NULL),
            options);
    }
    handle twin = built(next.clCreateProgramWithSource(context, 1, &source, NULL, NULL), options);
    /* A binary costs some drivers another build, and loses the names of arguments. */
    if (twin && !build->twins++)
        keep_log(build, twin, device);
    else if (twin && !strstr(options, "-cl-kernel-arg-info"))
        keep_binary(build, twin);
    return twin;
}

static bool may_have_variables(handle twin, handle device, const char *options) {
    const char *standard = strstr(options, "-cl-std=");
    size_t bytes = 0;
    cl_int status = next.clGetProgramBuildInfo(
        twin, device, CL_PROGRAM_BUILD_GLOBAL_VARIABLE_TOTAL_SIZE, sizeof bytes, &bytes, NULL);
    return (!status && bytes) || (standard && !strstr(options, "-cl-std=CL1"));
}

static handle twin_for(struct build *build, handle program, handle device, const char *source,
                       const char *options) {
    handle context = NULL;
    ASK(clGetProgramInfo, program, CL_PROGRAM_CONTEXT, context);
    struct twin *shared = shelf_take(&twins, context, build->item.key);
    handle twin = shared ? shared->handle : new_twin(build, context, device, source, options);
    if (shared)
        count_up(uses, 1);
    else if (twin && !may_have_variables(twin, device, options) &&
             (shared = malloc(sizeof *shared)))
        *shared = (struct twin){{.context = context, .key = build->item.key}, twin};
    if (shared) {
        next.clRetainProgram(twin);
        shelf_put(&twins, &shared->item, false);
    }
    return twin;
}

static void part_from_twin(struct program *program) {
    if (program->twin)
        next.clReleaseProgram(program->twin);
    free(program->log);
    program->twin = program->log = NULL;
}

/* NULL unless the request is valid, and the program has no other device. */
static handle only_device(handle program, cl_uint count, const handle *devices, void *notify,
                          void *data) {
    handle device = NULL;
    size_t size = 0;
    next.clGetProgramInfo(program, CL_PROGRAM_DEVICES, sizeof device, &device, &size);
    bool is_valid = size == sizeof device && !count == !devices && (notify || !data);
    for (cl_uint at = 0; is_valid && at < count; at++)
        is_valid = devices[at] == device;
    return is_valid ? device : NULL;
}

static cl_int build_program(handle given, cl_uint count, const handle *devices, const char *options,
                            void *notify, void *data) {
    struct program *program = table_get(&programs, given);
    handle device = program ? only_device(given, count, devices, notify, data) : NULL;
    if (device && program->kernels && program->twin)
        return CL_INVALID_OPERATION;
    if (!device || program->kernels)
        return next.clBuildProgram(given, count, devices, options, notify, data);
    part_from_twin(program);
    char *source = source_of(given);
    uint64_t digest = source ? digest_of_build(source, options ? options : "") : 0;
    uint64_t key = mix(digest, (uintptr_t)device);
    struct build *build = digest ? shelf_take(&builds, NULL, key) : NULL;
    if (build) {
        program->twin = twin_for(build, given, device, source, options ? options : "");
        program->log = program->twin && build->log ? strdup(build->log) : NULL;
        shelf_put(&builds, &build->item, false);
        shelf_trim(&builds, MOST_BINARY_BYTES);
    }
    free(source);
    if (program->twin) {
        if (notify)
            ((void (*)(handle, void *))notify)(given, data);
        return CL_SUCCESS;
    }
    cl_int status = next.clBuildProgram(given, count, devices, options, notify, data);
    if (!status && digest && !build && (build = calloc(1, sizeof *build))) {
        build->item.key = key;
        shelf_put(&builds, &build->item, false);
    }
    return status;
}

static cl_int compile(handle given, cl_uint count, const handle *devices, const char *options,
                      cl_uint header_count, const handle *headers, const char **names, void *notify,
                      void *data) {
    struct program *program = table_get(&programs, given);
    if (program && program->twin && only_device(given, count, devices, notify, data)) {
        if (program->kernels)
            return CL_INVALID_OPERATION;
        part_from_twin(program);
    }
    return next.clCompileProgram(given, count, devices, options, header_count, headers, names,
                                 notify, data);
}

static handle create_program(handle context, cl_uint count, const char **strings, sizes lengths,
                             cl_int *status) {
    handle made = next.clCreateProgramWithSource(context, count, strings, lengths, status);
    struct program *program = made ? calloc(1, sizeof *program) : NULL;
    if (program && table_add(&programs, made, program))
        program->handle = made;
    else
        free(program);
    return made;
}

static cl_int retain_program(handle given) {
    table_retain(&programs, given);
    return next.clRetainProgram(given);
}

static cl_int release_program(handle given) {
    struct program *program = table_release(&programs, given);
    if (program)
        part_from_twin(program);
    free(program);
    return next.clReleaseProgram(given);
}

static handle answering_for(handle given) {
    struct program *program = table_get(&programs, given);
    return program && program->twin ? program->twin : given;
}

static cl_int program_info(handle given, QUERY) {
    bool is_own = what == CL_PROGRAM_REFERENCE_COUNT || what == CL_PROGRAM_SOURCE;
    return next.clGetProgramInfo(is_own ? given : answering_for(given), what, size, value,
                                 size_out);
}

static cl_int build_info(handle given, handle device, QUERY) {
    struct program *program = table_get(&programs, given);
    handle twin = answering_for(given);
    if (!program || !program->log || what != CL_PROGRAM_BUILD_LOG ||
        next.clGetProgramBuildInfo(twin, device, what, 0, NULL, &(size_t){0}))
        return next.clGetProgramBuildInfo(twin, device, what, size, value, size_out);
    size_t needed = strlen(program->log) + 1;
    if (value && size < needed)
        return CL_INVALID_VALUE;
    if (value)
        memcpy(value, program->log, needed);
    if (size_out)
        *size_out = needed;
    return CL_SUCCESS;
}

static handle attached(handle kernel, struct program *program) {
    if (kernel && program && table_add(&kernels, kernel, program)) {
        program->kernels++;
        retain_program(program->handle);
    }
    return kernel;
}

static handle create_kernel(handle given, const char *name, cl_int *status) {
    handle made = next.clCreateKernel(answering_for(given), name, status);
    return attached(made, table_get(&programs, given));
}

static cl_int create_kernels(handle given, cl_uint room, handle *made, cl_uint *count_out) {
    cl_uint count = 0;
    cl_int status = next.clCreateKernelsInProgram(answering_for(given), room, made, &count);
    for (cl_uint at = 0; !status && made && at < count; at++)
        attached(made[at], table_get(&programs, given));
    if (count_out && !status)
        *count_out = count;
    return status;
}

static handle clone_kernel(handle original, cl_int *status) {
    return attached(next.clCloneKernel(original, status), table_get(&kernels, original));
}

static cl_int retain_kernel(handle kernel) {
    table_retain(&kernels, kernel);
    return next.clRetainKernel(kernel);
}

static cl_int release_kernel(handle kernel) {
    struct program *program = table_release(&kernels, kernel);
    cl_int status = next.clReleaseKernel(kernel);
    if (program) {
        program->kernels--;
        release_program(program->handle);
    }
    return status;
}

static cl_int kernel_info(handle kernel, QUERY) {
    cl_int status = next.clGetKernelInfo(kernel, what, size, value, size_out);
    struct program *program = table_get(&kernels, kernel);
    if (!status && program && value && what == CL_KERNEL_PROGRAM)
        memcpy(value, &program->handle, sizeof(handle));
    return status;
}

static bool take_entry(const struct entry *entry) {
    return (uses = counter_for(entry->name, "substituted", ""));
}

static void start(struct driver *table) {
    shelf_open(&builds, table);
    shelf_open(&twins, table);
    next = *table;
    table->clCreateProgramWithSource = create_program;
    table->clRetainProgram = retain_program;
    table->clReleaseProgram = release_program;
    table->clBuildProgram = build_program;
    table->clCompileProgram = compile;
    table->clGetProgramInfo = program_info;
    table->clGetProgramBuildInfo = build_info;
    table->clCreateKernel = create_kernel;
    table->clCreateKernelsInProgram = create_kernels;
    table->clCloneKernel = clone_kernel;
    table->clRetainKernel = retain_kernel;
    table->clReleaseKernel = release_kernel;
    table->clGetKernelInfo = kernel_info;
}

const struct stage reused_builds = {"reuse-builds", take_entry, start};
