/* Brings memory to rest, so that the layer can look at it.
 *
 * The work that the layer waits for may itself be waiting for the paused thread: for a flag, a
 * lock, or a command that it has yet to enqueue. So no call here blocks, and every wait has an end.
 */
#include "pauses.h"

#include "calls.h"
#include "digest.h"
#include "log.h"
#include "now.h"
#include "objects.h"
#include "queues.h"
#include "state.h"
#include "timing.h"

#include <sched.h>
#include <time.h>

#define MOST_GIVE_UPS 2
#define SPIN_NS 100000

_Atomic int open_user_events;
static _Atomic unsigned give_ups;
static handle _Atomic unfinished; /* the event of the last wait that was given up */
static uint64_t least_timeout_ns;

void pauses_configure(void) {
    const char *given = getenv("CLWHY_CAPTURE_TIMEOUT_MS");
    least_timeout_ns = given ? strtoull(given, NULL, 10) * MILLISECOND : 0;
}

/* It grows with the longest command, less what a wait that was given up may have added to that. */
static uint64_t timeout_ns(void) {
    uint64_t longest = longest_command_ns, least = least_timeout_ns;
    return least + (longest > least ? 2 * (longest - least) : 0);
}

static cl_int status_of(handle event) {
    cl_int status = CL_INVALID_VALUE;
    ASK(clGetEventInfo, event, CL_EVENT_COMMAND_EXECUTION_STATUS, status);
    return status;
}

static bool is_still_stuck(void) {
    handle event = unfinished ? atomic_exchange(&unfinished, NULL) : NULL, none = NULL;
    bool stuck = event && status_of(event) > CL_COMPLETE;
    if (event && !(stuck && atomic_compare_exchange_strong(&unfinished, &none, event)))
        driver.clReleaseEvent(event);
    return stuck;
}

/* Inside a callback, or behind an event that the program sets later, a wait is known to be vain. */
enum obstacle obstacle_to_pause(const struct call *call) {
    if (!call->queue || thread.depth != 1 || open_user_events || control->ended)
        return UNSAFE;
    return give_ups >= MOST_GIVE_UPS || is_still_stuck() ? WAITED : NO_OBSTACLE;
}

static void rest(uint64_t waited_ns) {
    uint64_t nap_ns = waited_ns / 64 < MILLISECOND ? waited_ns / 64 : MILLISECOND;
    if (waited_ns < SPIN_NS)
        sched_yield();
    else
        nanosleep(&(struct timespec){0, nap_ns}, NULL);
}

static bool gives_up(struct pause *pause, uint64_t since_ns) {
    if (now_ns() - since_ns < timeout_ns())
        return false;
    give_ups++;
    pause->obstacle = WAITED;
    log_span(RECORD_GIVE_UP, since_ns, pause->call);
    return true;
}

/* Each command of the queue that ends meanwhile renews the timeout. */
static bool await(struct pause *pause, handle event) {
    handle on = NULL;
    ASK(clGetEventInfo, event, CL_EVENT_COMMAND_QUEUE, on);
    struct queue *queue = queue_of(on);
    if (queue)
        driver.clFlush(on);
    uint64_t start_ns = now_ns(), since_ns = start_ns;
    uint64_t head = queue ? queue->head : 0, tail = queue ? queue->tail : 0;
    cl_int status;
    while ((status = status_of(event)) > CL_COMPLETE) {
        harvest(queue);
        if (head < tail && queue->head != head) {
            head = queue->head;
            since_ns = now_ns();
        }
        if (gives_up(pause, since_ns)) {
            driver.clRetainEvent(event);
            if ((event = atomic_exchange(&unfinished, event)))
                driver.clReleaseEvent(event);
            return false;
        }
        rest(now_ns() - start_ns);
    }
    harvest(queue);
    return status == CL_COMPLETE;
}

bool await_own(struct pause *pause, cl_int status, const handle *event) {
    if (status != CL_SUCCESS)
        return false;
    bool done = await(pause, *event);
    driver.clReleaseEvent(*event);
    return done;
}

/* A marker stands for all before it, also out of order. */
static bool drain(struct pause *pause, struct queue *queue) {
    handle borrowed = queue_borrow(queue), marker;
    if (!borrowed) { /* released, perhaps while busy */
        harvest(queue);
        if (queue->head != queue->tail)
            pause->obstacle = TORN;
        return !pause->obstacle;
    }
    bool done = await_own(pause, driver.clEnqueueMarker(borrowed, &marker), &marker);
    driver.clReleaseCommandQueue(borrowed);
    return done;
}

uint64_t state_of(struct object *const *memories, unsigned count) {
    uint64_t state = 1;
    for (unsigned at = 0; at < count; at++)
        state = mix(state, memories[at]->memory.root->memory.version);
    return state;
}

/* Other threads may be in the middle of enqueueing a write. Notes which queues have written. */
static bool await_writers(struct pause *pause, uint64_t *queues) {
    for (uint64_t start_ns = now_ns(); !gives_up(pause, start_ns); rest(now_ns() - start_ns)) {
        unsigned writing = 0;
        LOCK();
        for (unsigned at = 0; at < pause->count; at++) {
            writing += pause->memories[at]->memory.root->memory.writing;
            *queues |= pause->memories[at]->memory.root->memory.writers;
        }
        pause->state = state_of(pause->memories, pause->count);
        UNLOCK();
        if (!writing)
            return true;
    }
    return false;
}

bool pause_begin(struct pause *pause, cl_uint waits, const handle *wait_list) {
    uint64_t start_ns = now_ns(), queues = 0;
    LOCK();
    for (unsigned at = 0; at < pause->count; at++)
        pause->memories[at]->memory.root->memory.holds++;
    UNLOCK();
    bool done = await_writers(pause, &queues) && (!waits || wait_list);
    for (cl_uint at = 0; done && at < waits; at++)
        done = await(pause, wait_list[at]);
    for (struct queue *queue = all_queues; done && queue; queue = queue->next)
        if (queue == pause->call->queue || queues & queue_bit(queue))
            done = drain(pause, queue);
    log_span(RECORD_DRAIN, start_ns, pause->call);
    return done;
}

bool pause_end(struct pause *pause) {
    LOCK();
    for (unsigned at = 0; at < pause->count; at++)
        pause->memories[at]->memory.root->memory.holds--;
    if (!pause->obstacle && pause->state != state_of(pause->memories, pause->count))
        pause->obstacle = TORN;
    pthread_cond_broadcast(&resumed);
    UNLOCK();
    return !pause->obstacle;
}
