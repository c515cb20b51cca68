/* Makes a fix's launches, as transforms/templates/host.c.jinja does. */
#include "mapping.h"

#include "below.h"
#include "spans.h"
#include "views.h"

struct mapped {
    struct range range;
    size_t offset[3], global[3], local[3];
};

static bool size_of(const struct formula *formula, const struct invocation *call, int64_t least,
                    size_t *size) {
    int64_t value = formula ? formula_value(formula, call) : 0;
    *size = (size_t)value;
    return value >= least && (uint64_t)value == *size;
}

static bool map_range(const struct launch *launch, const struct invocation *call,
                      struct mapped *to) {
    to->range = call->range;
    if (!launch->dimensions)
        return true;
    sizes local = launch->keeps_group ? call->range.local : launch->local[0] ? to->local : NULL;
    if (launch->keeps_group && local && launch->dimensions > call->range.dimensions)
        return false;
    to->range = (struct range){launch->dimensions, NULL, to->global, local};
    for (cl_uint at = 0; at < launch->dimensions; at++) {
        if (!size_of(launch->global[at], call, 1, &to->global[at]) ||
            !size_of(launch->offset[at], call, 0, &to->offset[at]) ||
            (launch->local[at] && !size_of(launch->local[at], call, 1, &to->local[at])))
            return false;
        if (to->offset[at])
            to->range.offset = to->offset;
    }
    return true;
}

/* `added` has the scratch buffers and the views. */
static bool set_own_arguments(const struct fix *fix, const struct launch *launch, handle kernel,
                              const struct invocation *call, const handle *added) {
    size_t bytes;
    for (size_t at = 0; launch->resized && at < fix->parameter_count; at++)
        if (launch->resized[at] && launch->places[at] >= 0 &&
            (!size_of(launch->resized[at], call, 1, &bytes) ||
             below.clSetKernelArg(kernel, launch->places[at], bytes, NULL)))
            return false;
    for (size_t at = 0; at < fix->scratch_count + fix->view_count; at++) {
        int place = launch->places[fix->parameter_count + at];
        if (place >= 0 && below.clSetKernelArg(kernel, place, sizeof *added, &added[at]))
            return false;
    }
    return true;
}

static bool find_added(struct instance *instance, handle queue, const struct invocation *call,
                       handle *added, struct scratch **scratch) {
    struct load *load = instance->load;
    const struct fix *fix = load->fix;
    size_t bytes[MOST_ADDED];
    for (size_t at = 0; at < fix->scratch_count; at++)
        if (!size_of(fix->scratch[at], call, 1, &bytes[at]))
            return false;
    for (size_t at = 0; at < fix->view_count; at++) {
        handle buffer = call->arguments[fix->views[at].buffer].object;
        if (!(added[fix->scratch_count + at] = view_of(load, &fix->views[at], buffer)))
            return false;
    }
    if (fix->scratch_count) {
        *scratch = scratch_take(load->scratch, load->context, queue, bytes, fix->scratch_count);
        if (!*scratch)
            return false;
        memcpy(added, (*scratch)->buffers, fix->scratch_count * sizeof *added);
    }
    return true;
}

/* All but the last launch write only scratch, so the original can still follow a refusal. */
bool enqueue_fix(struct instance *instance, handle queue, const struct invocation *call, EVENTS) {
    const struct fix *fix = instance->load->fix;
    handle added[2 * MOST_ADDED], events[MOST_LAUNCHES] = {0};
    struct scratch *scratch = NULL;
    if (instance->unset || (fix->has_state && !find_added(instance, queue, call, added, &scratch)))
        return false;
    bool is_chained = scratch ? !scratch->serial : fix->launch_count > 1;
    bool keeps_views = fix->view_count && instance->load->is_cpu;
    size_t made = 0, last = fix->launch_count - 1;
    for (; made <= last; made++) {
        const struct launch *launch = &fix->launches[made];
        bool has_event = is_chained || keeps_views || (event && (made == 0 || made == last));
        struct mapped to;
        if (!map_range(launch, call, &to) ||
            (fix->has_state &&
             !set_own_arguments(fix, launch, instance->kernels[made], call, added)) ||
            below.clEnqueueNDRangeKernel(queue, instance->kernels[made], to.range.dimensions,
                                         to.range.offset, to.range.global, to.range.local, waits,
                                         wait_list, has_event ? &events[made] : NULL))
            break;
        if (is_chained) { /* else each keeps the program's list, to fail if that does */
            waits = 1;
            wait_list = &events[made];
        }
        for (size_t at = 0; keeps_views && at < fix->view_count; at++)
            view_keep_until(added[fix->scratch_count + at], events[made]);
    }
    if (made > last && event && last) {
        span_join(events[0], events[last], 0);
        events[0] = NULL;
    }
    if (scratch && is_chained && made)
        below.clRetainEvent(scratch->last = events[made - 1]);
    if (scratch)
        scratch_give_back(scratch);
    if (made > last && event) {
        *event = events[last];
        events[last] = NULL;
    }
    for (size_t at = 0; at < made; at++)
        if (events[at])
            below.clReleaseEvent(events[at]);
    return made > last;
}
