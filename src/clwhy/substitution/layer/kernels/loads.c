#include "loads.h"

#include "below.h"
#include "bindings.h"
#include "pyopencl.h"
#include "table.h"

static struct load *loads;
static struct table contexts;

static struct load *known_load(const struct fix *fix, handle context, handle device) {
    LOCK();
    struct load *load = loads;
    while (load && !(load->fix == fix && load->context == context && load->device == device))
        load = load->next;
    if (load)
        load->references++;
    UNLOCK();
    return load;
}

static bool is_closed(handle device) {
    static const char *const open[] = {"command_buffer", "device_address", "recordable",
                                       "shared_virtual", "suggested_local", "unified_s"};
    char extensions[1 << 14];
    bool is_so = !GET(extensions, clGetDeviceInfo, device, CL_DEVICE_EXTENSIONS);
    for (size_t at = 0; is_so && at < COUNT(open); at++)
        is_so = !strstr(extensions, open[at]);
    return is_so;
}

struct load *load_open(struct fix *fix, handle context, handle device) {
    struct load *load = known_load(fix, context, device);
    if (load || !(load = malloc(sizeof *load)))
        return load;
    handle only = NULL;
    cl_ulong type = 0;
    if (GET(only, clGetContextInfo, context, CL_CONTEXT_DEVICES)) /* there are several */
        only = NULL;
    GET(type, clGetDeviceInfo, device, CL_DEVICE_TYPE);
    struct load *whole = fix->whole ? load_open(fix->whole, context, device) : NULL;
    *load = (struct load){
        .fix = fix, .context = context, .device = device,
        .program = whole ? whole->program : binding_build(fix->entry, context, device),
        .whole = whole,
        .is_only_device = only == device,
        .is_cpu = type & CL_DEVICE_TYPE_CPU,
        .is_closed = is_closed(device),
    };
    if (fix->view_count)
        GET(load->most_pixels, clGetDeviceInfo, device, CL_DEVICE_IMAGE_MAX_BUFFER_SIZE);
    count_up(counter_for(fix->entry->name, "loads", ""), load->program && !whole);
    LOCK();
    load->is_kept = table_row(&contexts, context);
    load->references = 1 + load->is_kept;
    load->next = loads;
    loads = load;
    UNLOCK();
    return load;
}

static void destroy(struct instance *instance) {
    for (size_t at = 0; at < MOST_LAUNCHES && instance->kernels[at]; at++)
        below.clReleaseKernel(instance->kernels[at]);
    free(instance);
}

void load_release(struct load *load) {
    LOCK();
    bool is_last = --load->references == 0;
    struct load **link = &loads;
    while (is_last && *link != load)
        link = &(*link)->next;
    if (is_last)
        *link = load->next;
    UNLOCK();
    if (!is_last)
        return;
    for (struct instance *instance; (instance = load->spare); destroy(instance))
        load->spare = instance->next;
    for (size_t at = 0; at < SCRATCH_SETS; at++)
        scratch_clear(&load->scratch[at]);
    if (load->whole)
        load_release(load->whole);
    else if (load->program)
        below.clReleaseProgram(load->program);
    free(load);
}

/* NVIDIA's driver accepts larger groups than it reports, so the traced one counts too. */
static void find_limits(struct load *load, handle original) {
    struct limits found = {0};
    handle device = load->device;
    size_t group = 0, sides[16] = {0};
    size_t known = plan_number(plan_word(load->fix->entry, "known-group"));
    cl_ulong all = 0, taken = 0;
    GET(group, clGetKernelWorkGroupInfo, original, device, CL_KERNEL_WORK_GROUP_SIZE);
    GET(found.required, clGetKernelWorkGroupInfo, original, device,
        CL_KERNEL_COMPILE_WORK_GROUP_SIZE);
    GET(taken, clGetKernelWorkGroupInfo, original, device, CL_KERNEL_LOCAL_MEM_SIZE);
    GET(all, clGetDeviceInfo, device, CL_DEVICE_LOCAL_MEM_SIZE);
    GET(sides, clGetDeviceInfo, device, CL_DEVICE_MAX_WORK_ITEM_SIZES);
    memcpy(found.sides, sides, sizeof found.sides);
    found.group = group > known ? group : known;
    found.local_bytes = all > taken ? all - taken : 0;
    LOCK();
    if (!load->has_limits)
        load->limits = found;
    load->has_limits = true;
    UNLOCK();
}

static size_t instance_bytes(const struct fix *fix) {
    return sizeof(struct instance) + fix->parameter_count * sizeof(struct argument);
}

static struct instance *made_from(struct load *load) {
    const struct fix *fix = load->fix;
    struct instance *made = calloc(1, instance_bytes(fix));
    for (size_t at = 0; made && at < fix->launch_count; at++) {
        made->kernels[at] = below.clCreateKernel(load->program, fix->launches[at].kernel, NULL);
        if (!made->kernels[at]) {
            destroy(made);
            return NULL;
        }
    }
    if (!made)
        return NULL;
    made->load = load;
    LOCK();
    load->references++;
    UNLOCK();
    return made;
}

/* A spare one still has its old arguments, which need not be set again if they come back. */
struct instance *instance_open(struct load *load, handle original) {
    if (!load->program)
        return NULL;
    if (!load->has_limits)
        find_limits(load, original);
    LOCK();
    struct instance *instance = load->spare;
    if (instance) {
        load->spare = instance->next;
        load->references++;
    }
    UNLOCK();
    if (!instance && !(instance = made_from(load)))
        return NULL;
    instance->next = NULL;
    instance->unset = load->fix->parameter_count;
    for (size_t at = 0; at < instance->unset; at++)
        instance->arguments[at].is_set = false;
    return instance;
}

bool instance_vouches(const struct instance *instance, cl_uint position) {
    const struct parameter *parameter = &instance->load->fix->parameters[position];
    const struct argument *argument = &instance->arguments[position];
    const void *value = parameter->kind == LOCAL ? NULL : argument->value;
    return argument->is_set && argument_is(argument, parameter, argument->size, value);
}

/* A driver's clone may touch each argument, and the model's kernels may have some that are gone. */
struct instance *instance_clone(const struct instance *model) {
    const struct fix *fix = model->load->fix;
    struct instance *clone = instance_open(model->load, NULL);
    for (size_t at = 0; clone && at < fix->parameter_count; at++)
        if (instance_vouches(model, at))
            instance_set(clone, at, model->arguments[at].size,
                         fix->parameters[at].kind == LOCAL ? NULL : model->arguments[at].value);
    return clone;
}

void instance_close(struct instance *instance) {
    struct load *load = instance->load;
    LOCK();
    instance->next = load->spare;
    load->spare = instance;
    bool is_last = load->references == 1;
    load->references -= !is_last;
    UNLOCK();
    if (is_last)
        load_release(load);
}

void instance_forget(struct instance *instance, cl_uint position) {
    if (position >= instance->load->fix->parameter_count)
        return;
    instance->unset += instance->arguments[position].is_set;
    instance->arguments[position] = (struct argument){0};
}

static void store(struct instance *instance, struct argument *argument,
                  const struct parameter *parameter, size_t size, const void *value) {
    bool is_located = parameter->kind >= INPUT && parameter->is_read;
    for (size_t at = 0; is_located && at < RECENT_BUFFERS; at++)
        if (argument_is(&instance->recent[at], parameter, size, value)) {
            *argument = instance->recent[at];
            return;
        }
    argument_store(argument, parameter, size, value);
    if (is_located)
        instance->recent[instance->recent_count++ % RECENT_BUFFERS] = *argument;
}

bool instance_set(struct instance *instance, cl_uint position, size_t size, const void *value) {
    const struct fix *fix = instance->load->fix;
    if (position >= fix->parameter_count)
        return false;
    struct argument *argument = &instance->arguments[position];
    bool is_new = !argument_is(argument, &fix->parameters[position], size, value);
    for (size_t at = 0; is_new && at < fix->launch_count; at++) {
        int place = fix->launches[at].places[position];
        if (place >= 0 && below.clSetKernelArg(instance->kernels[at], place, size, value)) {
            instance_forget(instance, position);
            return false;
        }
    }
    instance->unset += argument->is_set;
    argument->is_set = true;
    if (is_new)
        store(instance, argument, &fix->parameters[position], size, value);
    instance->unset -= argument->is_set;
    return argument->is_set;
}

static handle adopted(handle context) {
    if (context)
        table_add(&contexts, context, context);
    return context;
}

static handle create_context(const void *properties, cl_uint count, const handle *devices,
                             void *notify, void *data, cl_int *status) {
    make_pyopencl_build_from_source();
    return adopted(below.clCreateContext(properties, count, devices, notify, data, status));
}

static handle create_context_from_type(const void *properties, cl_ulong type, void *notify,
                                       void *data, cl_int *status) {
    make_pyopencl_build_from_source();
    return adopted(below.clCreateContextFromType(properties, type, notify, data, status));
}

static cl_int retain_context(handle context) {
    table_retain(&contexts, context);
    return below.clRetainContext(context);
}

static struct load *take_kept(handle context) {
    LOCK();
    struct load *load = loads;
    while (load && !(load->context == context && load->is_kept))
        load = load->next;
    if (load)
        load->is_kept = false;
    UNLOCK();
    return load;
}

static cl_int release_context(handle context) {
    if (table_release(&contexts, context))
        for (struct load *load; (load = take_kept(context));)
            load_release(load);
    return below.clReleaseContext(context);
}

void loads_start(struct driver *table) {
    table->clCreateContext = create_context;
    table->clCreateContextFromType = create_context_from_type;
    table->clRetainContext = retain_context;
    table->clReleaseContext = release_context;
}
