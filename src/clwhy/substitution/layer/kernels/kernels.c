#include "kernels.h"

#include "below.h"
#include "programs.h"
#include "table.h"

static struct table kernels;
static atomic_bool has_unseen_arguments;

struct kernel *kernel_with_fixes(handle kernel) {
    return has_unseen_arguments ? NULL : table_get(&kernels, kernel);
}

static void close_kernel(struct kernel *kernel) {
    for (struct instance *instance; (instance = kernel->instances); instance_close(instance))
        kernel->instances = instance->next;
    if (kernel->twin)
        below.clReleaseKernel(kernel->twin);
}

static void keep(handle made, struct kernel *given) {
    struct kernel *kernel = given->instances ? malloc(sizeof *kernel) : NULL;
    if (kernel)
        *kernel = *given;
    if (!kernel || !table_add(&kernels, made, kernel)) {
        close_kernel(given);
        free(kernel);
    }
}

static void adopt(handle made, handle program, const char *name) {
    struct kernel kernel = {.instances = instances_for(program, name, made)};
    if (kernel.instances && kernel.instances->load->fix->sampling)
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

static handle clone_kernel(handle original, cl_int *status) {
    handle made = below.clCloneKernel(original, status);
    const struct kernel *model = made ? table_get(&kernels, original) : NULL;
    if (!model)
        return made;
    struct kernel kernel = {.twin = model->twin ? below.clCloneKernel(model->twin, NULL) : NULL,
                            .is_foreign = model->is_foreign};
    struct instance **end = &kernel.instances;
    for (const struct instance *instance = model->instances; instance; instance = instance->next)
        if ((*end = instance_clone(instance)))
            end = &(*end)->next;
    keep(made, &kernel);
    return made;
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

static cl_int set_argument(handle kernel, cl_uint position, size_t size, const void *value) {
    struct kernel *known = kernel_with_fixes(kernel);
    if (known && has_already(known->instances, position, size, value))
        return CL_SUCCESS;
    cl_int status = below.clSetKernelArg(kernel, position, size, value);
    if (!known)
        return status;
    for (struct instance *instance = known->instances; instance; instance = instance->next)
        if (status == CL_SUCCESS)
            instance_set(instance, position, size, value);
        else /* the driver may have kept the old one, or not */
            instance_forget(instance, position);
    if (known->twin && status == CL_SUCCESS)
        below.clSetKernelArg(known->twin, position, size, value);
    return status;
}

static cl_int set_pointer(handle kernel, cl_uint position, const void *pointer) {
    struct kernel *known = table_get(&kernels, kernel);
    for (struct instance *one = known ? known->instances : NULL; one; one = one->next)
        instance_forget(one, position);
    return below.clSetKernelArgSVMPointer(kernel, position, pointer);
}

static cl_int set_exec_info(handle kernel, cl_uint what, size_t size, const void *value) {
    struct kernel *known = table_get(&kernels, kernel);
    if (known)
        known->is_foreign = true;
    return below.clSetKernelExecInfo(kernel, what, size, value);
}

/* With such a function, the program could replace an argument unseen. */
static void *fetched(const char *name, void *function) {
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
