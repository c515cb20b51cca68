/* Device times: which commands get an event, and the harvest of those events in batches.
 *
 * An event costs some drivers more than a short kernel takes. So once a kind of command has been
 * timed often and has proved short, only a random sample of it is timed.
 */
#include "timing.h"

#include "calls.h"
#include "digest.h"
#include "log.h"
#include "memory.h"
#include "objects.h"
#include "queues.h"
#include "readbacks.h"
#include "state.h"

#define ALWAYS_TIMED 256
#define SAMPLE_EVERY_NS (2 * MILLISECOND) /* of the device's time */
#define LONGEST_STRIDE 128
#define HARVEST_EVERY 32
#define LONGEST_CREDIBLE_NS (600000 * MILLISECOND)

struct pace {
    uint64_t key, count, skip, untimed;
    uint64_t recent_ns; /* the longest of late; 0 until one is known */
};

static struct pace paces[4096];
_Atomic uint64_t total_heat_ns, longest_command_ns;

/* Under the lock. Commands are of a kind if they have the same call, kernel, size and queue. */
static struct pace *pace_if_timed(const struct call *call) {
    static uint64_t chance;
    const struct record *record = &call->record;
    uint64_t key = mix(mix(mix(record->call, record->code), record->amount), record->queue);
    struct pace *pace = &paces[key % COUNT(paces)];
    if (pace->key != key)
        *pace = (struct pace){.key = key};
    bool must = !call->queue->in_order || record->flags & FLAG_CAPTURED;
    if (++pace->count > ALWAYS_TIMED && pace->skip && !must) {
        pace->skip--;
        pace->untimed++;
        return NULL;
    }
    uint64_t stride = pace->recent_ns ? SAMPLE_EVERY_NS / pace->recent_ns : 0;
    stride = stride < LONGEST_STRIDE ? stride : LONGEST_STRIDE;
    chance = mix(chance, key);
    pace->skip = stride > 1 ? (chance >> 16) % (2 * stride - 1) : 0;
    return pace;
}

void command_prepare(struct call *call, int number, handle queue, bool blocking, cl_uint waits) {
    call_prepare(call, number);
    call->queue = queue_of(queue);
    call->record.queue = call->queue ? call->queue->id : 0;
    call->record.flags = (blocking ? FLAG_BLOCKING : 0) | (waits ? FLAG_WAITS : 0);
}

/* Returns where the driver is to put the event. */
handle *command_start(struct call *call, handle *event) {
    call->wanted_event = event;
    if (call->queue) {
        LOCK();
        call->pace = pace_if_timed(call);
        UNLOCK();
    }
    call_start(call);
    return event || !call->pace ? event : &call->own_event;
}

static void await_times(struct call *call, struct code *code) {
    struct queue *queue = call->queue;
    handle event = call->wanted_event ? *call->wanted_event : call->own_event;
    if (call->wanted_event)
        driver.clRetainEvent(event);
    LOCK();
    uint64_t waiting = queue->tail - queue->head;
    if (waiting < MOST_PENDING) {
        queue->pending[queue->tail % MOST_PENDING] =
            (struct pending){event, call->marker, call->index, 1 + call->pace->untimed, call->pace,
                             code};
        call->pace->untimed = 0;
        queue->tail++;
    }
    UNLOCK();
    if (waiting >= MOST_PENDING)
        driver.clReleaseEvent(event);
    if (waiting >= MOST_PENDING && call->marker)
        driver.clReleaseEvent(call->marker);
    if (waiting && waiting % HARVEST_EVERY == 0)
        harvest(queue);
}

cl_int command_end(struct call *call, cl_int status, struct code *code) {
    if (status == CL_SUCCESS && call->wanted_event)
        call->record.event = (uintptr_t)*call->wanted_event;
    call_end(call, status);
    write_ends(call);
    thread.depth++;
    if (status == CL_SUCCESS && call->pace)
        await_times(call, code);
    thread.depth--;
    if (call->record.flags & FLAG_BLOCKING)
        harvest(call->queue);
    return status;
}

static void log_times(const struct pending *done, cl_int status) {
    struct record record = {.call = RECORD_DEVICE_TIMES, .status = status};
    uint64_t start = 0, end = 0, children_end = 0;
    record.device.command = done->command;
    ASK(clGetEventProfilingInfo, done->event, CL_PROFILING_COMMAND_QUEUED, record.device.queued_ns);
    ASK(clGetEventProfilingInfo, done->event, CL_PROFILING_COMMAND_START, start);
    ASK(clGetEventProfilingInfo, done->event, CL_PROFILING_COMMAND_END, end);
    if (done->marker) { /* PoCL's event of a command buffer is only a marker behind it */
        uint64_t ready = 0;
        ASK(clGetEventProfilingInfo, done->marker, CL_PROFILING_COMMAND_END, ready);
        if (ready && ready < start && end - start < start - ready) {
            ASK(clGetEventProfilingInfo, done->marker, CL_PROFILING_COMMAND_QUEUED,
                record.device.queued_ns);
            start = ready;
        }
        driver.clReleaseEvent(done->marker);
    }
    /* Only OpenCL C 2.0 and later can launch from the device. */
    const char *options = done->code ? done->code->options : NULL;
    if (options && (strstr(options, "-cl-std=CL2") || strstr(options, "-cl-std=CL3")))
        ASK(clGetEventProfilingInfo, done->event, CL_PROFILING_COMMAND_COMPLETE, children_end);
    record.device.start_ns = start;
    record.device.end_ns = end = children_end > end ? children_end : end;
    log_append(&record);

    uint64_t took = end > start ? end - start : 1;
    LOCK();
    uint64_t faded = done->pace->recent_ns - done->pace->recent_ns / 8;
    done->pace->recent_ns = took > faded ? took : faded;
    if (took > longest_command_ns && took < LONGEST_CREDIBLE_NS)
        longest_command_ns = took;
    if (done->code) {
        done->code->finished += done->weight;
        done->code->finished_ns += took * done->weight;
        total_heat_ns += took * done->weight;
    }
    UNLOCK();
}

/* Never waits. Out of order, a finished command may lie behind one that is not. */
void harvest(struct queue *queue) {
    write_readbacks();
    if (!queue || queue->head == queue->tail || pthread_mutex_trylock(&queue->harvesting))
        return;
    thread.depth++;
    for (uint64_t at = queue->head, tail = queue->tail; at < tail; at++) {
        struct pending *pending = &queue->pending[at % MOST_PENDING];
        cl_int status = CL_COMPLETE;
        if (pending->event)
            ASK(clGetEventInfo, pending->event, CL_EVENT_COMMAND_EXECUTION_STATUS, status);
        if (status > CL_COMPLETE && (queue->in_order || at - queue->head > HARVEST_EVERY))
            break;
        if (status <= CL_COMPLETE && pending->event) {
            log_times(pending, status);
            driver.clReleaseEvent(pending->event);
            pending->event = NULL;
        }
        if (!pending->event && at == queue->head)
            queue->head++;
    }
    thread.depth--;
    pthread_mutex_unlock(&queue->harvesting);
}

void harvest_all(void) {
    for (struct queue *queue = all_queues; queue; queue = queue->next)
        harvest(queue);
}
