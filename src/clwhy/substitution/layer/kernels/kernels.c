#include "kernels.h"

#include "below.h"
#include "programs.h"
#include "table.h"

static struct table kernels;
static atomic_bool has_unseen_arguments;
static atomic_bool is_eager; /* more than launches may read the original's arguments */

struct kernel *kernel_with_fixes(handle kernel) {
    return has_unseen_arguments ? NULL : table_get(&kernels, kernel);
}

static void close_kernel(struct kernel *kernel) {
    for (struct instance *instance; (instance = kernel->instances); instance_close(instance))
        kernel->instances = instance->next;
    if (kernel->twin)
        below.clReleaseKernel(kernel->twin);
}

/* False if what it owes is lost. */
static bool keep(handle made, struct kernel *given) {
    bool is_needed = given->instances || given->owed;
    struct kernel *kernel = is_needed ? malloc(sizeof *kernel) : NULL;
    if (kernel)
        *kernel = *given;
    if (kernel && table_add(&kernels, made, kernel))
        return true;
    close_kernel(given);
    free(kernel);
    return !given->owed;
}

static void adopt(handle made, handle program, const char *name) {
    struct kernel kernel = {.instances = instances_for(program, name, made)};
    for (const struct instance *one = kernel.instances; one && !kernel.twin; one = one->next)
        if (one->load->fix->sampling)
            kernel.twin = below.clCreateKernel(program, name, NULL);
    keep(made, &kernel);
}

static handle create(handle program, const char *name, cl_int *status) {
    handle made = below.clCreateKernel(program, name, status);
    if (made)
        adopt(made, program, name);
    return made;
}

static cl_int create_all(handle program, cl_uint room, handle *made, cl_uint *count_out) {
    cl_uint own = 0, *count = count_out ? count_out : &own;
    cl_int status = below.clCreateKernelsInProgram(program, room, made, count);
    for (cl_uint at = 0; status == CL_SUCCESS && made && at < *count; at++) {
        char name[1024];
        if (GET(name, clGetKernelInfo, made[at], CL_KERNEL_FUNCTION_NAME) == CL_SUCCESS)
            adopt(made[at], program, name);
    }
    return status;
}

static void pay(struct kernel *kernel, handle original, bool only_alive) {
    static pthread_mutex_t paying = PTHREAD_MUTEX_INITIALIZER; /* threads may share a kernel */
    pthread_mutex_lock(&paying);
    for (uint32_t left = kernel->owed; left; left &= left - 1) {
        int at = __builtin_ctz(left);
        if ((!only_alive || (kernel->instances && instance_vouches(kernel->instances, at))) &&
            !below.clSetKernelArg(original, at, kernel->owed_sizes[at], &kernel->owed_values[at]))
            kernel->owed &= ~(1u << at);
    }
    pthread_mutex_unlock(&paying);
}

cl_int kernel_catch_up(handle original) {
    struct kernel *kernel = table_get(&kernels, original);
    if (kernel && kernel->owed)
        pay(kernel, original, false);
    return kernel && kernel->owed ? CL_INVALID_KERNEL_ARGS : CL_SUCCESS;
}

static handle clone_kernel(handle original, cl_int *status) {
    struct kernel *model = table_get(&kernels, original);
    if (model) {
        is_eager = true;
        pay(model, original, true);
    }
    handle made = below.clCloneKernel(original, status);
    if (!made || !model)
        return made;
    struct kernel kernel = *model;
    kernel.twin = model->twin ? below.clCloneKernel(model->twin, NULL) : NULL;
    kernel.instances = NULL;
    kernel.is_busy = false;
    struct instance **end = &kernel.instances;
    for (const struct instance *instance = model->instances; instance; instance = instance->next)
        if ((*end = instance_clone(instance)))
            end = &(*end)->next;
    if (keep(made, &kernel))
        return made;
    below.clReleaseKernel(made);
    return created(NULL, CL_OUT_OF_HOST_MEMORY, status);
}

static cl_int retain(handle kernel) {
    table_retain(&kernels, kernel);
    return below.clRetainKernel(kernel);
}

static cl_int release(handle kernel) {
    struct kernel *known = table_release(&kernels, kernel);
    if (known)
        close_kernel(known);
    free(known);
    return below.clReleaseKernel(kernel);
}

/* Many programs set all arguments for each launch. What that saves pays for the fix's kernel. */
static bool has_already(const struct instance *instance, cl_uint position, size_t size,
                        const void *value) {
    const struct fix *fix = instance->load->fix;
    return position < fix->parameter_count && instance->arguments[position].is_set &&
           argument_is(&instance->arguments[position], &fix->parameters[position], size, value);
}

static void set_owed(struct kernel *kernel, cl_uint position, bool is_owed) {
    uint32_t bit = position < MOST_OWED ? 1u << position : 0, owed = kernel->owed;
    atomic_store_explicit(&kernel->owed, is_owed ? owed | bit : owed & ~bit, memory_order_relaxed);
}

/* The fix's kernel refuses what the original would. Queries see local memory, which has no value. */
static bool defer(struct kernel *kernel, cl_uint position, size_t size, const void *value) {
    struct instance *likely = kernel->instances;
    if (!likely->load->is_used || !likely->load->is_closed || is_eager || !value ||
        position >= MOST_OWED || size > sizeof *kernel->owed_values ||
        !instance_set(likely, position, size, value))
        return false;
    copy_value(&kernel->owed_values[position], value, size);
    kernel->owed_sizes[position] = size;
    return true;
}

static cl_int set_argument(handle kernel, cl_uint position, size_t size, const void *value) {
    struct kernel *known = table_get(&kernels, kernel);
    if (!known)
        return below.clSetKernelArg(kernel, position, size, value);
    struct instance *instance = has_unseen_arguments ? NULL : known->instances;
    if (instance && has_already(instance, position, size, value))
        return CL_SUCCESS;
    bool is_owed = instance && defer(known, position, size, value);
    cl_int status = is_owed ? CL_SUCCESS : below.clSetKernelArg(kernel, position, size, value);
    for (instance = is_owed ? instance->next : instance; instance; instance = instance->next)
        if (status == CL_SUCCESS)
            instance_set(instance, position, size, value);
        else /* the driver may have kept the old one, or not */
            instance_forget(instance, position);
    if (status == CL_SUCCESS)
        set_owed(known, position, is_owed);
    if (known->twin && status == CL_SUCCESS)
        below.clSetKernelArg(known->twin, position, size, value);
    return status;
}

static cl_int set_pointer(handle kernel, cl_uint position, const void *pointer) {
    struct kernel *known = table_get(&kernels, kernel);
    for (struct instance *one = known ? known->instances : NULL; one; one = one->next)
        instance_forget(one, position);
    cl_int status = below.clSetKernelArgSVMPointer(kernel, position, pointer);
    if (known && status == CL_SUCCESS)
        set_owed(known, position, false);
    return status;
}

static cl_int set_exec_info(handle kernel, cl_uint what, size_t size, const void *value) {
    struct kernel *known = table_get(&kernels, kernel);
    if (known)
        known->is_foreign = true;
    return below.clSetKernelExecInfo(kernel, what, size, value);
}

/* With such a function, the program could replace an argument unseen. */
static void *fetched(const char *name, void *function) {
    if (function && strstr(name, "Kernel") && !strstr(name, "Info"))
        is_eager = true;
    if (function && !strncmp(name, "clSetKernel", strlen("clSetKernel")) &&
        !atomic_exchange(&has_unseen_arguments, true))
        for (const struct fix *fix = fixes; fix; fix = fix->next)
            fix_left_out(fix->entry, "extension", name);
    return function;
}

static void *get_function(const char *name) {
    return fetched(name, below.clGetExtensionFunctionAddress(name));
}

static void *get_platform_function(handle platform, const char *name) {
    return fetched(name, below.clGetExtensionFunctionAddressForPlatform(platform, name));
}

void kernels_start(struct driver *table) {
    table->clCreateKernel = create;
    table->clCreateKernelsInProgram = create_all;
    table->clCloneKernel = clone_kernel;
    table->clRetainKernel = retain;
    table->clReleaseKernel = release;
    table->clSetKernelArg = set_argument;
    table->clSetKernelArgSVMPointer = set_pointer;
    table->clSetKernelExecInfo = set_exec_info;
    table->clGetExtensionFunctionAddress = get_function;
    table->clGetExtensionFunctionAddressForPlatform = get_platform_function;
}
