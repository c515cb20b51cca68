#include "samples.h"

#include "below.h"
#include "copies.h"
#include "digest.h"
#include "mapping.h"
#include "now.h"
#include "platform.h"

#define RARER 4         /* each sample comes after this many times as many launches */
#define EXACT_SIZES 6   /* after so many, a size is new only if its power of two is */
#define FREE_NS (1500 * MILLISECOND) /* of a fix; beyond that, a quarter of the time */
#define EARLIER_WORK_NS (3000 * MILLISECOND)
#define MOST_DELAYS 2
#define MOST_SAMPLE_BYTES (1ull << 30)
#define MOST_SAVED_BYTES (256ull << 20) /* of a fix, before its last sample */

struct sampling { /* under the lock */
    uint64_t launches, due, first_ns, spent_ns, saved_bytes, powers, sizes[EXACT_SIZES];
    unsigned size_count;
};

enum way { EXPECTED, GOT, AGAIN, WAYS }; /* the original, the fix, and the original once more */
static const char *const endings[WAYS] = {"expected", "got", "again"};

struct sample {
    const struct fix *fix;
    struct instance *instance;
    const struct invocation *call;
    handle twin, queue; /* the queue is its own */
    struct memory {
        handle given;
        int output; /* the first one that is the same object; or -1 */
        handle copies[WAYS];
        char *contents[WAYS];
        size_t bytes;
    } memory[];
};

static _Atomic int open_user_events;
static _Atomic unsigned delays, serial;

static bool is_due(struct sampling *state, const struct range *range) {
    uint64_t size = 0, power = 1, now = now_ns();
    for (cl_uint at = 0; at < range->dimensions; at++) {
        size = mix(mix(size, range->global[at]), range->local ? range->local[at] : 0);
        power *= range->global[at];
    }
    power = 1ull << (63 - __builtin_clzll(power));
    LOCK();
    state->first_ns = state->launches++ ? state->first_ns : now;
    bool is_new = state->size_count < EXACT_SIZES;
    for (unsigned at = 0; at < state->size_count; at++)
        is_new &= state->sizes[at] != size;
    bool is_wanted = is_new || !(state->powers & power) || state->launches >= state->due;
    is_wanted &= state->spent_ns <= FREE_NS + (now - state->first_ns) / 4 &&
                 state->saved_bytes < MOST_SAVED_BYTES;
    if (is_wanted && is_new)
        state->sizes[state->size_count++] = size;
    if (is_wanted && state->launches >= state->due)
        state->due = state->launches * RARER;
    state->powers |= is_wanted ? power : 0;
    UNLOCK();
    return is_wanted;
}

/* False if there are none, or too many bytes, or if copies would part what two objects share. */
static bool find_outputs(struct sample *sample) {
    const struct parameter *parameters = sample->fix->parameters;
    const struct argument *all = sample->call->arguments;
    size_t count = sample->fix->parameter_count;
    uint64_t bytes = 0;
    for (size_t at = 0; at < count; at++) {
        struct memory *memory = &sample->memory[at];
        memory->given = parameters[at].kind >= INPUT ? all[at].object : NULL;
        memory->output = -1;
        for (size_t other = count; memory->given && other--;) {
            if (parameters[other].kind == OUTPUT && all[other].object == memory->given)
                memory->output = other;
            else if (parameters[other].kind == OUTPUT && arguments_overlap(&all[at], &all[other]))
                return false;
        }
        bytes += memory->output == (int)at ? all[at].bytes : 0;
    }
    return bytes && bytes <= MOST_SAMPLE_BYTES;
}

/* The work may itself wait for this thread, as in a callback: so the wait has an end. */
static bool await_earlier_work(handle queue, cl_uint waits, const handle *wait_list) {
    handle marker = NULL;
    if (below.clEnqueueMarkerWithWaitList(queue, waits, wait_list, &marker))
        return false;
    bool is_done = await(queue, marker, EARLIER_WORK_NS);
    delays += !is_done;
    return is_done;
}

static bool make_copies(struct sample *sample) {
    for (size_t at = 0; at < sample->fix->parameter_count; at++) {
        struct memory *memory = &sample->memory[at];
        for (enum way way = 0; memory->output == (int)at && way < WAYS; way++)
            if (!(memory->copies[way] = copy_of(sample->instance->load->context, sample->queue,
                                                way ? memory->copies[0] : memory->given)))
                return false;
    }
    return true;
}

/* With WAYS, the fix gets the program's own memory back. */
static bool give_memory(const struct sample *sample, enum way way) {
    for (size_t at = 0; at < sample->fix->parameter_count; at++) {
        const struct memory *memory = &sample->memory[at];
        bool is_copied = memory->output >= 0 && way != WAYS;
        handle object = is_copied ? sample->memory[memory->output].copies[way] : memory->given;
        if (memory->output >= 0 && (way == GOT || way == WAYS))
            instance_set(sample->instance, at, sizeof object, &object);
        else if (way != GOT && way != WAYS && sample->fix->parameters[at].kind >= INPUT &&
                 below.clSetKernelArg(sample->twin, at, sizeof object, &object))
            return false;
    }
    return !sample->instance->unset;
}

static bool run(struct sample *sample, enum way way) {
    const struct range *range = &sample->call->range;
    handle done = NULL;
    bool is_ready = give_memory(sample, way);
    if (is_ready && way == GOT)
        enqueue_fix(sample->instance, sample->queue, sample->call, 0, NULL, &done);
    else if (is_ready)
        below.clEnqueueNDRangeKernel(sample->queue, sample->twin, range->dimensions, range->offset,
                                     range->global, range->local, 0, NULL, &done);
    give_memory(sample, WAYS);
    bool is_sound = await(sample->queue, done, LONGEST_WAIT_NS);
    for (size_t at = 0; is_sound && at < sample->fix->parameter_count; at++) {
        struct memory *memory = &sample->memory[at];
        if (memory->copies[way])
            is_sound = (memory->contents[way] =
                            contents_of(sample->queue, memory->copies[way], &memory->bytes));
    }
    return is_sound;
}

static bool differs(const struct memory *memory) {
    return memory->bytes &&
           memcmp(memory->contents[EXPECTED], memory->contents[GOT], memory->bytes);
}

static bool save(const struct fix *fix, const struct memory *memory, unsigned number) {
    char stem[200], path[PATH_MAX];
    enum way way = 0;
    snprintf(stem, sizeof stem, "%s-%u-%u-%d", fix->entry->name, process_id(), number,
             memory->output);
    for (; way < WAYS && memory->contents[way]; way++) {
        snprintf(path, sizeof path, "%s/%s.%s", log_folder, stem, endings[way]);
        if (!write_file(path, memory->contents[way], memory->bytes))
            break;
    }
    count_up(counter_for(fix->entry->name, way > GOT ? "sample" : "unsaved", stem), 1);
    LOCK();
    fix->sampling->saved_bytes += (uint64_t)WAYS * memory->bytes;
    UNLOCK();
    return way > GOT;
}

/* A launch whose difference cannot be saved does not count as checked. */
static void compare(struct sample *sample) {
    const struct fix *fix = sample->fix;
    unsigned number = 0;
    bool is_saved = true;
    for (size_t at = 0; at < fix->parameter_count; at++) {
        if (!differs(&sample->memory[at]))
            continue;
        if (!number)
            run(sample, AGAIN);
        number = number ? number : ++serial;
        is_saved &= save(fix, &sample->memory[at], number);
    }
    count_up(counter_for(fix->entry->name, "checked", ""), is_saved);
    count_up(counter_for(fix->entry->name, "same", ""), !number);
}

static void take_sample(struct sample *sample) {
    const struct load *load = sample->instance->load;
    uint64_t start_ns = now_ns();
    if (!(sample->queue = above.clCreateCommandQueue(load->context, load->device, 0, NULL)))
        return;
    if (make_copies(sample) && run(sample, EXPECTED) && run(sample, GOT))
        compare(sample);
    for (size_t at = 0; at < sample->fix->parameter_count; at++)
        for (enum way way = 0; way < WAYS && sample->memory[at].copies[way]; way++) {
            above.clReleaseMemObject(sample->memory[at].copies[way]);
            free(sample->memory[at].contents[way]);
        }
    above.clReleaseCommandQueue(sample->queue);
    uint64_t spent_ns = now_ns() - start_ns;
    LOCK();
    sample->fix->sampling->spent_ns += spent_ns;
    UNLOCK();
}

void sample_launch(struct instance *instance, handle twin, handle queue,
                   const struct invocation *call, cl_uint waits, const handle *wait_list) {
    const struct fix *fix = instance->load->fix;
    if (open_user_events > 0 || delays >= MOST_DELAYS || !below.clEnqueueMarkerWithWaitList)
        return;
    struct sample *sample =
        calloc(1, sizeof *sample + fix->parameter_count * sizeof *sample->memory);
    if (!sample)
        return;
    *sample = (struct sample){fix, instance, call, twin, NULL};
    if (find_outputs(sample) && is_due(fix->sampling, &call->range) &&
        await_earlier_work(queue, waits, wait_list))
        take_sample(sample);
    free(sample);
}

static handle create_user_event(handle context, cl_int *status) {
    handle made = below.clCreateUserEvent(context, status);
    open_user_events += made != NULL;
    return made;
}

static cl_int set_user_event(handle event, cl_int value) {
    cl_int status = below.clSetUserEventStatus(event, value);
    open_user_events -= status == CL_SUCCESS;
    return status;
}

void samples_start(struct driver *table) {
    for (struct fix *fix = fixes; fix; fix = fix->next)
        fix->sampling = fix->is_checked ? calloc(1, sizeof *fix->sampling) : NULL;
    table->clCreateUserEvent = create_user_event;
    table->clSetUserEventStatus = set_user_event;
}
