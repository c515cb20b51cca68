/* Decides at each launch whether a fix takes the original's place. */
#include "launches.h"

#include "below.h"
#include "kernels.h"
#include "mapping.h"
#include "samples.h"
#include "spans.h"

uint64_t plain_items(const struct instance *instance, const struct range *range) {
    const struct load *load = instance->load;
    const struct limits *limits = &load->limits;
    uint64_t items = 1, group = 1, local_bytes = 0;
    if (instance->unset || range->dimensions < 1 || range->dimensions > 3 || !range->global ||
        (limits->required[0] && !range->local))
        return 0;
    for (cl_uint at = 0; at < 3; at++) {
        bool is_given = at < range->dimensions;
        size_t size = is_given ? range->global[at] : 1;
        size_t side = is_given && range->local ? range->local[at] : 1;
        if (!side || (side > 1 && (side > limits->sides[at] || size % side)) ||
            (limits->required[0] && side != limits->required[at]) ||
            (is_given && range->offset && range->offset[at] > SIZE_MAX - size) ||
            __builtin_mul_overflow(items, size, &items))
            return 0;
        group *= side;
    }
    for (size_t at = 0; load->fix->has_local && at < load->fix->parameter_count; at++)
        if (load->fix->parameters[at].kind == LOCAL &&
            __builtin_add_overflow(local_bytes, instance->arguments[at].size, &local_bytes))
            return 0;
    return group <= limits->group && local_bytes <= limits->local_bytes ? items : 0;
}

/* The counter of what stands in the way; or NULL. */
static counter *obstacle(const struct instance *instance, const struct invocation *call) {
    const struct fix *fix = instance->load->fix;
    uint64_t items = plain_items(instance, &call->range);
    if (items < fix->least_items || !items)
        return items ? fix->small : fix->unusual;
    for (const struct test *test = fix->tests; test < fix->tests + fix->test_count; test++)
        if (formula_value(test->formula, call) != 1)
            return test->failures;
    return NULL;
}

counter *launch_instance(struct instance *instance, handle queue, const struct range *range,
                         handle *event) {
    const struct fix *fix = instance->load->fix;
    const struct invocation call = {*range, instance->arguments};
    counter *why_not = obstacle(instance, &call);
    if (why_not)
        return why_not;
    count_up(fix->substituted, 1);
    if (enqueue_fix(instance, queue, &call, 0, NULL, event))
        return NULL;
    count_up(fix->substituted, -1);
    return fix->refused;
}

static bool try_fix(struct kernel *kernel, struct instance *instance, handle queue,
                    const struct range *range, EVENTS) {
    struct load *load = instance->load;
    const struct fix *fix = load->fix;
    const struct invocation call = {*range, instance->arguments};
    handle device = NULL;
    if (!load->is_only_device &&
        (GET(device, clGetCommandQueueInfo, queue, CL_QUEUE_DEVICE) || device != load->device))
        return false;
    bool is_exclusive = fix->has_state || kernel->twin;
    if (kernel->is_foreign || (is_exclusive && atomic_exchange(&kernel->is_busy, true))) {
        count_up(fix->unusual, 1);
        return false;
    }
    counter *why_not = obstacle(instance, &call);
    if (!why_not) {
        count_up(fix->substituted, 1); /* first, since on a CPU it may crash at once */
        if (kernel->twin && fix->sampling)
            sample_launch(instance, kernel->twin, queue, &call, waits, wait_list);
        if (!enqueue_fix(instance, queue, &call, waits, wait_list, event)) {
            count_up(fix->substituted, -1);
            why_not = fix->refused;
        }
    }
    if (is_exclusive)
        atomic_store_explicit(&kernel->is_busy, false, memory_order_release);
    if (why_not)
        count_up(why_not, 1);
    if (load->is_used != !why_not)
        load->is_used = !why_not;
    return !why_not;
}

static bool try_fixes(struct kernel *kernel, handle queue, const struct range *range, EVENTS) {
    for (struct instance *one = kernel && queue ? kernel->instances : NULL; one; one = one->next)
        if (!one->load->whole && try_fix(kernel, one, queue, range, waits, wait_list, event))
            return true;
    return false;
}

/* The driver has just accepted this group for the original. */
static void learn_group(const struct kernel *kernel, cl_uint dimensions, sizes local) {
    size_t group = 1;
    for (cl_uint at = 0; at < dimensions; at++)
        group *= local[at];
    for (const struct instance *one = kernel->instances; one; one = one->next)
        if (one->load->is_only_device && one->load->limits.group < group)
            one->load->limits.group = group;
}

static cl_int enqueue(handle queue, handle kernel, cl_uint dimensions, sizes offset, sizes global,
                      sizes local, EVENTS) {
    struct kernel *known = kernel_with_fixes(kernel);
    const struct range range = {dimensions, offset, global, local};
    if (try_fixes(known, queue, &range, waits, wait_list, event))
        return CL_SUCCESS;
    cl_int status = kernel_catch_up(kernel);
    if (status == CL_SUCCESS)
        status = below.clEnqueueNDRangeKernel(queue, kernel, dimensions, offset, global, local,
                                              waits, wait_list, event);
    if (known && local && global && global[0] && status == CL_SUCCESS)
        learn_group(known, dimensions, local);
    return status;
}

static cl_int enqueue_task(handle queue, handle kernel, EVENTS) {
    static const size_t one = 1;
    const struct range range = {1, NULL, &one, &one};
    if (!try_fixes(kernel_with_fixes(kernel), queue, &range, waits, wait_list, event)) {
        cl_int status = kernel_catch_up(kernel);
        return status ? status : below.clEnqueueTask(queue, kernel, waits, wait_list, event);
    }
    if (event)
        span_join(NULL, *event, CL_COMMAND_TASK);
    return CL_SUCCESS;
}

void launches_start(struct driver *table) {
    table->clEnqueueNDRangeKernel = enqueue;
    table->clEnqueueTask = enqueue_task;
}
