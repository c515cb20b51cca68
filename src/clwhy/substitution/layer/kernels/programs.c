#include "programs.h"

#include "below.h"
#include "bindings.h"
#include "digest.h"
#include "now.h"
#include "table.h"

struct bound {
    struct bound *next;
    struct load *load;
};

struct program {
    const char *origin;   /* what has changed, if it is not the one that a fix was made for */
    uint64_t text, built; /* without and with the options */
    uint64_t fetched;     /* of a binary: the build that this process took it from */
    char *options;
    struct bound *_Atomic bound;
};

/* Programs build from source, fetch the binary, and make their kernels from that. */
static struct fetched {
    _Atomic uint64_t binary, built;
} fetched[256];

static struct table programs;

uint64_t program_digest(handle program) {
    const struct program *known = table_get(&programs, program);
    return known ? known->built : 0;
}

static handle adopted(handle made, const char *origin, uint64_t text) {
    struct program *program = made ? malloc(sizeof *program) : NULL;
    if (!program)
        return made;
    *program = (struct program){.origin = origin, .text = text, .built = text};
    for (size_t at = 0; at < COUNT(fetched) && fetched[at].binary; at++)
        if (fetched[at].binary == text)
            program->fetched = fetched[at].built;
    if (!table_add(&programs, made, program))
        free(program);
    return made;
}

static handle create_with_source(handle context, cl_uint count, const char **strings,
                                 sizes lengths, cl_int *status) {
    handle made = below.clCreateProgramWithSource(context, count, strings, lengths, status);
    return adopted(made, "source", made ? digest_of_strings(count, strings, lengths) : 0);
}

static handle create_with_binary(handle context, cl_uint count, const handle *devices,
                                 sizes lengths, const char **binaries, cl_int *each,
                                 cl_int *status) {
    handle made =
        below.clCreateProgramWithBinary(context, count, devices, lengths, binaries, each, status);
    return adopted(made, "binary", made ? digest_of_strings(count, binaries, lengths) : 0);
}

static handle create_with_il(handle context, const void *il, size_t size, cl_int *status) {
    handle made = below.clCreateProgramWithIL(context, il, size, status);
    return adopted(made, "binary", made ? digest_of(0, il, size) : 0);
}

static cl_int specialize(handle program, cl_uint id, size_t size, const void *value) {
    cl_int status = below.clSetProgramSpecializationConstant(program, id, size, value);
    struct program *known = status == CL_SUCCESS && value ? table_get(&programs, program) : NULL;
    if (known)
        known->text = digest_of(mix(known->text, id), value, size);
    return status;
}

static cl_int get_info(handle program, QUERY) {
    static _Atomic size_t count;
    cl_int status = below.clGetProgramInfo(program, what, size, value, size_out);
    const struct program *known = table_get(&programs, program);
    const char *const *binaries = value;
    size_t length, at;
    if (status == CL_SUCCESS && what == CL_PROGRAM_BINARIES && binaries && known && known->bound &&
        size >= sizeof *binaries && *binaries &&
        !GET(length, clGetProgramInfo, program, CL_PROGRAM_BINARY_SIZES) && /* one device */
        (at = count++) < COUNT(fetched)) {
        fetched[at].built = known->fetched ? known->fetched : known->built;
        fetched[at].binary = digest_of(0, *binaries, length);
    }
    return status;
}

/* The devices of a build: those that it names, or all of the program's. */
struct targets {
    handle all[MOST_DEVICES];
    size_t count;
};

static void find_targets(struct targets *targets, handle program, cl_uint count,
                         const handle *devices) {
    handle own[MOST_DEVICES];
    size_t size = 0;
    targets->count = 0;
    if (below.clGetProgramInfo(program, CL_PROGRAM_DEVICES, sizeof own, own, &size))
        return;
    for (size_t at = 0; at < size / sizeof *own; at++) {
        bool is_named = !devices;
        for (cl_uint other = 0; devices && other < count; other++)
            is_named |= devices[other] == own[at];
        if (is_named)
            targets->all[targets->count++] = own[at];
    }
}

static bool is_target(const struct targets *targets, handle device) {
    for (size_t at = 0; targets && at < targets->count; at++)
        if (targets->all[at] == device)
            return true;
    return !targets;
}

static struct bound *take_bound(struct program *program, const struct targets *targets) {
    LOCK(); /* threads may build one program for different devices */
    struct bound *before = NULL, *bound = program->bound;
    for (; bound && !is_target(targets, bound->load->device); bound = bound->next)
        before = bound;
    if (bound && before)
        before->next = bound->next;
    else if (bound)
        program->bound = bound->next;
    UNLOCK();
    return bound;
}

static void unbind(struct program *program, const struct targets *targets) {
    for (struct bound *bound; (bound = take_bound(program, targets)); free(bound))
        load_release(bound->load);
}

static void bind(struct program *program, struct fix *fix, handle context, handle device) {
    uint64_t start_ns = now_ns();
    struct bound *bound = malloc(sizeof *bound);
    if (!bound || !(bound->load = load_open(fix, context, device))) {
        free(bound);
        return;
    }
    LOCK();
    bound->next = program->bound;
    program->bound = bound;
    UNLOCK();
    count_up(counter_for(fix->entry->name, "loading-ns", ""), now_ns() - start_ns);
}

/* Ahead of the program's own build, since the callback of that may already create kernels. */
static struct program *describe(handle object, const struct targets *targets, const char *options,
                                uint64_t headers) {
    struct program *program = table_get(&programs, object);
    handle context;
    if (!program || GET(context, clGetProgramInfo, object, CL_PROGRAM_CONTEXT))
        return NULL;
    options = options ? options : "";
    uint64_t built = digest_of_text(program->text + headers, options);
    LOCK();
    free(program->options);
    program->options = strdup(options);
    program->built = built;
    UNLOCK();
    unbind(program, targets);
    for (struct fix *fix = fixes; fix; fix = fix->next) {
        bool is_fetched = binding_names(fix->entry, program->fetched, fix->original);
        if (is_fetched ||
            (binding_names(fix->entry, built, fix->original) && binding_has_headers(fix->entry)))
            for (size_t at = 0; at < targets->count; at++)
                if (binding_has_device(fix->entry, targets->all[at]))
                    bind(program, fix, context, targets->all[at]);
    }
    return program;
}

/* After a refusal, the program may still hold an earlier build. */
static cl_int settled(struct program *program, const struct targets *targets, cl_int status) {
    if (program && status != CL_SUCCESS) {
        unbind(program, targets);
        program->built = 0;
    }
    return status;
}

static cl_int build(handle program, cl_uint count, const handle *devices, const char *options,
                    void *notify, void *data) {
    struct targets targets;
    find_targets(&targets, program, count, devices);
    struct program *known = describe(program, &targets, options, 0);
    cl_int status = below.clBuildProgram(program, count, devices, options, notify, data);
    return settled(known, &targets, status);
}

static uint64_t digest_of_programs(cl_uint count, const handle *parts) {
    uint64_t digest = 0;
    for (cl_uint at = 0; parts && at < count; at++)
        digest = mix(digest, program_digest(parts[at]));
    return digest;
}

static cl_int compile(handle program, cl_uint count, const handle *devices, const char *options,
                      cl_uint header_count, const handle *headers, const char **names, void *notify,
                      void *data) {
    struct targets targets;
    find_targets(&targets, program, count, devices);
    uint64_t included = digest_of_programs(header_count, headers);
    struct program *known = describe(program, &targets, options, included + 1);
    return settled(known, &targets,
                   below.clCompileProgram(program, count, devices, options, header_count, headers,
                                          names, notify, data));
}

static handle link_parts(handle context, cl_uint count, const handle *devices, const char *options,
                         cl_uint part_count, const handle *parts, void *notify, void *data,
                         cl_int *status_out) {
    struct targets targets;
    cl_int status;
    handle made = below.clLinkProgram(context, count, devices, options, part_count, parts, notify,
                                      data, &status);
    if (made && status == CL_SUCCESS) {
        adopted(made, "parts", digest_of_programs(part_count, parts));
        find_targets(&targets, made, count, devices);
        describe(made, &targets, options, 0);
    }
    return created(made, status, status_out);
}

static cl_int retain(handle program) {
    table_retain(&programs, program);
    return below.clRetainProgram(program);
}

static cl_int release(handle program) {
    struct program *known = table_release(&programs, program);
    if (known) {
        unbind(known, NULL);
        free(known->options);
        free(known);
    }
    return below.clReleaseProgram(program);
}

static void report_change(struct fix *fix, const struct program *program) {
    const char *before = plan_word(fix->entry, "given-options");
    if (binding_names(fix->entry, program->built, fix->original) || !before || !program->options ||
        atomic_exchange(&fix->is_reported, true))
        return;
    if (binding_names(fix->entry, digest_of_text(program->text, before), fix->original))
        fix_left_out(fix->entry, "options", program->options);
    else
        fix_left_out(fix->entry, program->origin, "");
}

/* No build can be under way, now that the program has a kernel. */
struct instance *instances_for(handle program, const char *name, handle kernel) {
    const struct program *known = table_get(&programs, program);
    struct instance *first = NULL, **end = &first;
    for (struct fix *fix = fixes; known && fix; fix = fix->next) {
        bool is_bound = false;
        if (strcmp(fix->original, name))
            continue;
        for (const struct bound *bound = known->bound; bound; bound = bound->next) {
            is_bound |= bound->load->fix == fix;
            if (bound->load->fix == fix && (*end = instance_open(bound->load, kernel)))
                end = &(*end)->next;
        }
        if (!is_bound && !fix->is_reported)
            report_change(fix, known);
    }
    return first;
}

void programs_start(struct driver *table) {
    table->clCreateProgramWithSource = create_with_source;
    table->clCreateProgramWithBinary = create_with_binary;
    table->clCreateProgramWithIL = create_with_il;
    table->clSetProgramSpecializationConstant = specialize;
    table->clGetProgramInfo = get_info;
    table->clBuildProgram = build;
    table->clCompileProgram = compile;
    table->clLinkProgram = link_parts;
    table->clRetainProgram = retain;
    table->clReleaseProgram = release;
}
