/* Holds launches back while they follow a fusion's pattern, and then launches the whole.
 *
 * Only a launch that the driver would accept is held, and only one that the host cannot watch.
 * So nothing is lost with those that are still held at the exit. None is held while a callback is
 * due: it could come while they are being sent, and find some neither held nor in the queue.
 */
#include "held.h"

#include "../host/callbacks.h"
#include "../host/ending.h"
#include "../host/fetched.h"
#include "../kernels/kernels.h"
#include "../kernels/launches.h"
#include "fusion.h"
#include "now.h"
#include "observers.h"
#include "stand_ins.h"

#define MOST_ARGUMENTS 64
#define MOST_MISSES 12
#define LONG_HOLD_NS MILLISECOND /* the device could have worked meanwhile */

struct held {
    handle kernel, event;
    size_t offset[3], global[3], local[3];
    struct range range;
    struct argument arguments[MOST_ARGUMENTS];
};

static struct driver next, observed; /* the latter first sends what is held */

/* Recursive, since a driver may call back from within a call. */
static pthread_mutex_t holding;
static _Atomic(handle) held_queue;
static _Atomic(void *) holder;
static struct load *load; /* of the first member: it has the whole's */
static struct held held[MOST_MEMBERS];
static size_t count;
static uint64_t since_ns;
static bool is_sending;

static bool are_held(void) { return held_queue; }

static const void *value_of(const struct parameter *parameter, const struct argument *argument) {
    return parameter->kind == LOCAL ? NULL : argument->value;
}

static void each_memory(size_t at, cl_int (*call)(handle)) {
    const struct fix *fix = load->fix->fusion->members[at].fix;
    for (size_t position = 0; position < fix->parameter_count; position++)
        if (fix->parameters[position].kind >= INPUT && held[at].arguments[position].object)
            call(held[at].arguments[position].object);
}

static void let_go(void) {
    for (size_t at = count; at--;) { /* the load may end with the first one's kernel */
        each_memory(at, next.clReleaseMemObject);
        next.clReleaseKernel(held[at].kernel);
    }
    count = 0;
    holder = held_queue = NULL;
    is_sending = false;
}

/* With a kernel of its own, since the program may have set other arguments by now. */
static cl_int send_one(size_t at, handle *event) {
    const struct fix *fix = load->fix->fusion->members[at].fix;
    const struct held *launch = &held[at];
    const struct range *range = &launch->range;
    handle program = NULL;
    cl_int status;
    next.clGetKernelInfo(launch->kernel, CL_KERNEL_PROGRAM, sizeof program, &program, NULL);
    handle kernel = next.clCreateKernel(program, fix->original, &status);
    for (size_t position = 0; !status && position < fix->parameter_count; position++) {
        const struct argument *argument = &launch->arguments[position];
        status = next.clSetKernelArg(kernel, position, argument->size,
                                     value_of(&fix->parameters[position], argument));
    }
    if (!status)
        status = next.clEnqueueNDRangeKernel(held_queue, kernel, range->dimensions, range->offset,
                                             range->global, range->local, 0, NULL, event);
    if (kernel)
        next.clReleaseKernel(kernel);
    return status;
}

/* Holding delays the device, so it grows rarer while it is in vain. */
static void note_miss(struct fusion *fusion) {
    fusion->misses += fusion->misses < MOST_MISSES;
    fusion->rest = (1u << fusion->misses) / 16;
}

static cl_int send_apart(counter *why) {
    struct fusion *fusion = load->fix->fusion;
    cl_int first_error = CL_SUCCESS;
    is_sending = true;
    for (size_t at = 0; at < count; at++) {
        handle real = NULL;
        cl_int status = send_one(at, held[at].event ? &real : NULL);
        if (held[at].event)
            stand_in_settle(held[at].event, status ? NULL : real, status, (struct share){0, 1});
        if (real && !status)
            next.clReleaseEvent(real);
        first_error = first_error ? first_error : status;
    }
    count_up(why ? why : fusion->broken, 1);
    note_miss(fusion);
    let_go();
    return first_error;
}

static cl_int send_held(void) {
    if (!held_queue)
        return CL_SUCCESS;
    pthread_mutex_lock(&holding);
    cl_int status = count && !is_sending ? send_apart(NULL) : CL_SUCCESS;
    pthread_mutex_unlock(&holding);
    return status;
}

static cl_int send_held_ahead_of(handle queue) {
    return !queue || held_queue == queue || holder == &thread ? send_held() : CL_SUCCESS;
}

static void describe(struct held *launch, const struct instance *instance,
                     const struct range *range) {
    for (cl_uint at = 0; at < 3; at++) {
        bool is_given = at < range->dimensions;
        launch->global[at] = is_given ? range->global[at] : 1;
        launch->offset[at] = is_given && range->offset ? range->offset[at] : 0;
        launch->local[at] = is_given && range->local ? range->local[at] : 0;
    }
    launch->range = (struct range){range->dimensions, range->offset ? launch->offset : NULL,
                                   launch->global, range->local ? launch->local : NULL};
    memcpy(launch->arguments, instance->arguments,
           instance->load->fix->parameter_count * sizeof *launch->arguments);
}

/* Sets the whole's arguments, if the launches share theirs as the pattern says. */
static const struct range *joined(const struct fusion *fusion, struct instance *whole) {
    const struct held *shaping = NULL;
    for (size_t at = 0; at < fusion->count; at++) {
        const struct member *member = &fusion->members[at];
        const struct held *launch = &held[at];
        if (launch->range.dimensions != held->range.dimensions ||
            memcmp(launch->global, held->global, sizeof held->global) ||
            memcmp(launch->offset, held->offset, sizeof held->offset) ||
            (member->is_grouped && shaping &&
             memcmp(launch->local, shaping->local, sizeof held->local)))
            return NULL;
        shaping = member->is_grouped ? launch : shaping;
        for (size_t position = 0; position < member->fix->parameter_count; position++) {
            const struct argument *given = &launch->arguments[position];
            const struct argument *known = &whole->arguments[member->places[position]];
            const void *value = value_of(&member->fix->parameters[position], given);
            if (!known->is_set)
                instance_set(whole, member->places[position], given->size, value);
            else if (known->size != given->size ||
                     (value && memcmp(known->value, value, given->size)))
                return NULL;
        }
    }
    return &(shaping ? shaping : &held[fusion->count - 1])->range;
}

static bool is_timed(void) {
    cl_ulong properties = 0;
    ASK(clGetCommandQueueInfo, held_queue, CL_QUEUE_PROPERTIES, properties);
    return properties & CL_QUEUE_PROFILING_ENABLE;
}

/* The last launch is described behind those that are held. False: it is still to be made. */
static bool send_whole(handle *event, cl_int *late) {
    struct fusion *fusion = load->fix->fusion;
    struct instance *whole = instance_open(load->whole, held->kernel);
    const struct range *range = whole ? joined(fusion, whole) : NULL;
    counter *why_not = range ? NULL : fusion->unlike;
    handle real = NULL;
    bool was_long = now_ns() - since_ns > LONG_HOLD_NS;
    struct share share = {0, event != NULL};
    for (size_t at = 0; at < count; at++)
        share.parts += held[at].event != NULL;
    is_sending = true;
    if (range)
        why_not = launch_instance(whole, held_queue, range, share.parts ? &real : NULL);
    if (whole)
        instance_close(whole);
    if (why_not) {
        *late = send_apart(why_not);
        return false;
    }
    for (size_t at = 0; at < count; at++)
        if (held[at].event) {
            stand_in_settle(held[at].event, real, CL_SUCCESS, share);
            share.part++;
        }
    bool is_shared = event && share.part && is_timed();
    handle last = is_shared ? stand_in_new(load->context, held_queue) : NULL;
    if (last)
        stand_in_settle(last, real, CL_SUCCESS, share);
    if (event)
        *event = last ? last : real;
    if (real && (last || !event))
        next.clReleaseEvent(real);
    if (was_long)
        note_miss(fusion);
    else
        fusion->misses = 0;
    let_go();
    return true;
}

/* In order, waiting for the queue's own commands adds nothing. */
static bool may_wait(const struct instance *instance, handle queue, const struct range *range,
                     cl_uint waits, const handle *wait_list) {
    const struct fix *fix = instance->load->fix;
    bool may = fix->parameter_count <= MOST_ARGUMENTS && plain_items(instance, range) &&
               !waits == !wait_list;
    for (size_t at = 0; may && at < fix->parameter_count; at++) {
        const struct argument *argument = &instance->arguments[at];
        bool is_memory = fix->parameters[at].kind >= INPUT && argument->object;
        may = argument->size && (!is_memory || argument->whole);
    }
    for (cl_uint at = 0; may && at < waits; at++)
        may = queue_of_event(wait_list[at]) == queue;
    return may;
}

static bool may_open(const struct load *first, handle queue) {
    struct fusion *fusion = first->fix->fusion;
    handle context = NULL, device = NULL;
    cl_ulong properties = CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE;
    if (first->fix != fusion->members->fix || fetched.commands || callbacks_are_due() || is_ending)
        return false;
    ASK(clGetCommandQueueInfo, queue, CL_QUEUE_CONTEXT, context);
    ASK(clGetCommandQueueInfo, queue, CL_QUEUE_DEVICE, device);
    ASK(clGetCommandQueueInfo, queue, CL_QUEUE_PROPERTIES, properties);
    if (context != first->context || device != first->device ||
        properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE)
        return false;
    return !fusion->rest || (fusion->rest--, false);
}

static const struct instance *next_member(const struct kernel *known, handle queue) {
    for (const struct instance *one = known->instances; one; one = one->next) {
        const struct load *own = one->load;
        if (count ? own->whole == load->whole && own->fix == load->fix->fusion->members[count].fix
                  : own->whole && may_open(own, queue))
            return one;
    }
    return NULL;
}

/* Under the lock. False: the launch is still to be made. */
static bool take(const struct kernel *known, handle queue, handle kernel, const struct range *range,
                 EVENTS, cl_int *late) {
    if (count && (queue != held_queue || holder != &thread || !next_member(known, queue)))
        *late = send_held_ahead_of(queue);
    bool is_free = !*late && (!count || (queue == held_queue && holder == &thread));
    const struct instance *member = is_free ? next_member(known, queue) : NULL;
    if (!member || !may_wait(member, queue, range, waits, wait_list))
        return false;
    struct held *launch = &held[count];
    describe(launch, member, range);
    if (count + 1 == member->load->fix->fusion->count)
        return send_whole(event, late);
    launch->event = event ? stand_in_new(member->load->context, queue) : NULL;
    if (event && !launch->event)
        return false;
    if (event)
        *event = launch->event;
    load = count ? load : member->load;
    since_ns = count ? since_ns : now_ns();
    next.clRetainKernel(launch->kernel = kernel);
    each_memory(count++, next.clRetainMemObject);
    watch_for_ending();
    holder = &thread;
    held_queue = queue;
    return true;
}

static cl_int enqueue(handle queue, handle kernel, cl_uint dimensions, sizes offset, sizes global,
                      sizes local, EVENTS) {
    const struct kernel *known = kernel_with_fixes(kernel);
    const struct range range = {dimensions, offset, global, local};
    cl_int late = CL_SUCCESS;
    if (known && queue && !known->is_foreign && !pthread_mutex_trylock(&holding)) {
        bool is_taken =
            !is_sending && take(known, queue, kernel, &range, waits, wait_list, event, &late);
        pthread_mutex_unlock(&holding);
        if (is_taken || late)
            return late;
    }
    return observed.clEnqueueNDRangeKernel(queue, kernel, dimensions, offset, global, local, waits,
                                           wait_list, event);
}

/* In a child, what is held is the parent's to send. */
static void start_afresh(void) {
    pthread_mutexattr_t recursive;
    pthread_mutexattr_init(&recursive);
    pthread_mutexattr_settype(&recursive, PTHREAD_MUTEX_RECURSIVE);
    pthread_mutex_init(&holding, &recursive);
    count = is_sending = 0;
    holder = held_queue = NULL;
}

void fusions_start(struct driver *table) {
    start_afresh();
    pthread_atfork(NULL, NULL, start_afresh);
    callbacks_start(table);
    stand_ins_start(table, send_held);
    next = *table;
    observers_start(table, send_held_ahead_of, are_held);
    observed = *table;
    table->clEnqueueNDRangeKernel = enqueue;
}
