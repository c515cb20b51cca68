/* A kernel that the program has released is handed out again, as if it had no arguments. */
#include "counters.h"
#include "digest.h"
#include "fetched.h"
#include "shelf.h"
#include "table.h"

#define MOST_ARGUMENTS 64

struct kernel {
    struct item item;
    handle handle, program;
    uint64_t set, stale; /* a bit for each argument; a stale one was set in an earlier life */
    uint64_t objects;    /* those that may name one */
    size_t local_bytes[MOST_ARGUMENTS];
    bool is_spent; /* it has settings that cannot be taken back */
    char name[];
};

static struct driver next;
static struct table kernels;
static counter *uses;

static void discard(struct item *item) {
    next.clReleaseKernel(((struct kernel *)item)->handle);
    free(item);
}

static struct shelf released = {discard, 256};

static handle context_of(handle program) {
    handle context = NULL;
    ASK(clGetProgramInfo, program, CL_PROGRAM_CONTEXT, context);
    return context;
}

static void adopt(handle made, const struct kernel *like, const char *name) {
    struct kernel *kernel = malloc(sizeof *kernel + strlen(name) + 1);
    if (!kernel)
        return;
    *kernel = *like;
    kernel->handle = made;
    strcpy(kernel->name, name);
    if (!table_add(&kernels, made, kernel))
        free(kernel);
}

static handle create_kernel(handle program, const char *name, cl_int *status) {
    handle context = name ? context_of(program) : NULL;
    if (!context)
        return next.clCreateKernel(program, name, status);
    uint64_t key = digest_of_text((uintptr_t)program, name);
    struct kernel *kernel = shelf_take(&released, context, key);
    if (kernel && table_add(&kernels, kernel->handle, kernel)) {
        kernel->stale |= kernel->set;
        kernel->set = 0;
        count_up(uses, 1);
        if (status)
            *status = CL_SUCCESS;
        return kernel->handle;
    }
    if (kernel)
        discard(&kernel->item);
    handle made = next.clCreateKernel(program, name, status);
    cl_uint count;
    if (made && !ASK(clGetKernelInfo, made, CL_KERNEL_NUM_ARGS, count) && count <= MOST_ARGUMENTS)
        adopt(made, &(struct kernel){{.context = context, .key = key}, .program = program}, name);
    return made;
}

/* A driver may look at the arguments that it copies, and stale ones may have been freed. */
static handle clone_kernel(handle original, cl_int *status) {
    struct kernel *kernel = table_get(&kernels, original);
    if (kernel && kernel->stale && !kernel->set && !kernel->is_spent && !fetched.arguments)
        return create_kernel(kernel->program, kernel->name, status);
    for (cl_uint at = 0; kernel && !fetched.arguments && at < MOST_ARGUMENTS; at++)
        if ((kernel->stale & kernel->objects) >> at & 1)
            next.clSetKernelArg(original, at, sizeof(handle), &(handle){NULL});
    handle made = next.clCloneKernel(original, status);
    if (made && kernel)
        adopt(made, kernel, kernel->name);
    return made;
}

static cl_int retain_kernel(handle given) {
    table_retain(&kernels, given);
    return next.clRetainKernel(given);
}

static cl_int release_kernel(handle given) {
    struct kernel *kernel = table_release(&kernels, given);
    if (!kernel)
        return next.clReleaseKernel(given);
    if (kernel->is_spent)
        discard(&kernel->item);
    else
        shelf_put(&released, &kernel->item, false);
    return CL_SUCCESS;
}

static cl_int noted(handle given, cl_uint position, size_t size, bool has_value, cl_int status) {
    struct kernel *kernel = table_get(&kernels, given);
    if (kernel && status == CL_SUCCESS && position < MOST_ARGUMENTS) {
        kernel->set |= 1ull << position;
        kernel->stale &= ~kernel->set;
        kernel->local_bytes[position] = has_value ? 0 : size;
        kernel->objects |= (uint64_t)(has_value && size == sizeof(handle)) << position;
    }
    return status;
}

static cl_int set_argument(handle kernel, cl_uint position, size_t size, const void *value) {
    cl_int status = next.clSetKernelArg(kernel, position, size, value);
    return noted(kernel, position, size, value, status);
}

static cl_int set_pointer(handle kernel, cl_uint position, const void *pointer) {
    cl_int status = next.clSetKernelArgSVMPointer(kernel, position, pointer);
    return noted(kernel, position, sizeof pointer, true, status);
}

static cl_int set_exec_info(handle given, cl_uint what, size_t size, const void *value) {
    struct kernel *kernel = table_get(&kernels, given);
    if (kernel)
        kernel->is_spent = true;
    return next.clSetKernelExecInfo(given, what, size, value);
}

static bool lacks_arguments(handle given) {
    struct kernel *kernel = table_get(&kernels, given);
    return kernel && kernel->stale && !fetched.arguments;
}

/* The answer counts local arguments, so a new kernel gives it. */
static cl_int group_info(handle given, handle device, QUERY) {
    if (what != CL_KERNEL_LOCAL_MEM_SIZE || !lacks_arguments(given))
        return next.clGetKernelWorkGroupInfo(given, device, what, size, value, size_out);
    struct kernel *kernel = table_get(&kernels, given);
    cl_int status;
    handle fresh = next.clCreateKernel(kernel->program, kernel->name, &status);
    if (!fresh)
        return status;
    for (cl_uint at = 0; at < MOST_ARGUMENTS; at++)
        if (kernel->set >> at & 1 && kernel->local_bytes[at])
            next.clSetKernelArg(fresh, at, kernel->local_bytes[at], NULL);
    status = next.clGetKernelWorkGroupInfo(fresh, device, what, size, value, size_out);
    next.clReleaseKernel(fresh);
    return status;
}

static cl_int launch(handle queue, handle kernel, cl_uint dimensions, sizes offset, sizes global,
                     sizes local, EVENTS) {
    if (lacks_arguments(kernel))
        return CL_INVALID_KERNEL_ARGS;
    return next.clEnqueueNDRangeKernel(queue, kernel, dimensions, offset, global, local, waits,
                                       wait_list, event);
}

static cl_int launch_task(handle queue, handle kernel, EVENTS) {
    if (lacks_arguments(kernel))
        return CL_INVALID_KERNEL_ARGS;
    return next.clEnqueueTask(queue, kernel, waits, wait_list, event);
}

/* A program that has kernels cannot be built again. */
static cl_int build(handle program, cl_uint count, const handle *devices, const char *options,
                    void *notify, void *data) {
    shelf_clear(&released, context_of(program));
    return next.clBuildProgram(program, count, devices, options, notify, data);
}

static cl_int compile(handle program, cl_uint count, const handle *devices, const char *options,
                      cl_uint header_count, const handle *headers, const char **names, void *notify,
                      void *data) {
    shelf_clear(&released, context_of(program));
    return next.clCompileProgram(program, count, devices, options, header_count, headers, names,
                                 notify, data);
}

static bool take_entry(const struct entry *entry) {
    return (uses = counter_for(entry->name, "substituted", ""));
}

static void start(struct driver *table) {
    fetched_start(table);
    shelf_open(&released, table);
    next = *table;
    table->clCreateKernel = create_kernel;
    table->clCloneKernel = clone_kernel;
    table->clRetainKernel = retain_kernel;
    table->clReleaseKernel = release_kernel;
    table->clSetKernelArg = set_argument;
    table->clSetKernelArgSVMPointer = set_pointer;
    table->clSetKernelExecInfo = set_exec_info;
    table->clGetKernelWorkGroupInfo = group_info;
    table->clEnqueueNDRangeKernel = launch;
    table->clEnqueueTask = launch_task;
    table->clBuildProgram = build;
    table->clCompileProgram = compile;
}

const struct stage reused_kernels = {"reuse-kernels", take_entry, start};
