/* Finds launches and transfers that change nothing, by looking at the bytes.
 *
 * A launch that left its memory as it found it will do so again for as long as nothing else may
 * have written to that memory. So one look, at the first repeat, settles all the repeats after it.
 * Once something may have, the launch matters, even if it finds nothing to do with this run's data.
 */
#include "checks.h"

#include "calls.h"
#include "digest.h"
#include "launch.h"
#include "log.h"
#include "memory.h"
#include "now.h"
#include "objects.h"
#include "pauses.h"
#include "reading.h"
#include "state.h"
#include "unseen.h"

#define SMALLEST_TRANSFER 4096
#define FIRST_LOOKS_NS (2000 * MILLISECOND) /* and a hundredth of the run */
#define LATER_LOOKS_NS (1000 * MILLISECOND) /* at a transfer that has been looked at before */
#define LEAST_LOOK_NS 100000                /* what it costs to empty the queue */

static struct repeat {
    uint64_t signature;
    uint64_t state; /* the versions of its memory at which it changes nothing */
    enum { UNTRIED, IDLE, MATTERS } verdict;
} repeats[4096];

static struct mirror {
    uint64_t key, samples;     /* of the bytes that last passed between the host and this range */
    uint64_t launched, filled; /* its root's counts then */
    bool compared[2], differed[2];
} mirrors[4096];

static _Atomic uint64_t spent_ns;
static uint64_t began_ns;
static bool enabled;

void checks_configure(void) {
    enabled = getenv("CLWHY_CHECKS") != NULL;
    began_ns = now_ns();
}

static bool may_look(const struct call *call, bool is_first) {
    uint64_t allowed = (is_first ? FIRST_LOOKS_NS : LATER_LOOKS_NS) + (now_ns() - began_ns) / 100;
    static _Atomic bool told;
    struct note note;
    if (is_first && spent_ns >= allowed && !atomic_exchange(&told, true) &&
        note_begin(&note, "unchecked"))
        note_end(&note);
    return spent_ns < allowed && !obstacle_to_pause(call);
}

static void end_look(uint64_t start_ns, const struct call *call) {
    spent_ns += now_ns() - start_ns + LEAST_LOOK_NS;
    log_span(RECORD_PAUSE, start_ns, call);
}

/* Without it there is nothing to compare: the kernel prints, or writes where it should not. */
static bool has_writable_memory(const struct launch *launch) {
    for (unsigned at = 0; at < launch->count; at++)
        if (is_writable(launch->memories[at]))
            return true;
    return false;
}

static bool add_to_digest(void *digest, const void *data, size_t offset, size_t size) {
    *(uint64_t *)digest = digest_of(*(uint64_t *)digest + offset, data, size);
    return true;
}

/* Its result covers the bytes and their versions, so that no write between two looks is missed. */
static bool look(struct launch *launch, cl_uint waits, uint64_t *digest) {
    struct pause pause = {.call = &launch->call, launch->memories, launch->count};
    bool done = pause_begin(&pause, waits, launch->wait_list);
    uint64_t start_ns = now_ns();
    *digest = launch->state = pause.state;
    for (unsigned at = 0; done && at < launch->count; at++) {
        const struct object *object = launch->memories[at];
        done = read_back(&pause, object, 0, object->memory.size, add_to_digest, digest);
    }
    end_look(start_ns, &launch->call);
    return pause_end(&pause) && done;
}

void check_before_launch(struct launch *launch) {
    struct call *call = &launch->call;
    if (!enabled || !has_writable_memory(launch) || call->record.flags & FLAG_HOST_DATA)
        return;
    struct repeat *repeat = &repeats[call->record.detail % COUNT(repeats)];
    bool is_due = false;
    LOCK();
    if (repeat->signature != call->record.detail) {
        *repeat = (struct repeat){.signature = call->record.detail};
    } else if (repeat->verdict == IDLE &&
               repeat->state == state_of(launch->memories, launch->count)) {
        call->record.flags |= FLAG_NO_EFFECT;
    } else {
        is_due = repeat->verdict == UNTRIED;
        repeat->verdict = MATTERS;
    }
    UNLOCK();
    struct code *code = launch->kernel->code;
    if (!is_due || code->matters || !may_look(call, !code->checked))
        return;
    code->checked = true;
    if (look(launch, launch->waits, &launch->contents))
        launch->checking = repeat;
}

void check_after_launch(struct launch *launch, cl_int status) {
    enum { MOST_CHANGES = 2 }; /* looks in a row that find a kernel at work */
    struct call *call = &launch->call;
    struct code *code = launch->kernel->code;
    uint64_t after;
    if (!launch->checking || status != CL_SUCCESS)
        return;
    thread.depth++;
    bool looked = look(launch, 0, &after), is_idle = looked && after == launch->contents;
    thread.depth--;
    LOCK();
    code->changes = is_idle ? 0 : code->changes + 1;
    code->matters = code->changes >= MOST_CHANGES;
    if (!is_idle)
        launch_changes_memory(launch);
    else if (launch->checking->signature == call->record.detail)
        *launch->checking = (struct repeat){call->record.detail, launch->state, IDLE};
    UNLOCK();
    call->record.flags |= (looked ? FLAG_CHECKED : 0) | (is_idle ? FLAG_NO_EFFECT : 0);
    log_update(call->index, &call->record);
}

/* Under the lock. */
static struct mirror *mirror_of(const struct object *memory, size_t offset, size_t size) {
    uint64_t key = mix(mix(memory->serial, offset), size);
    struct mirror *mirror = &mirrors[key % COUNT(mirrors)];
    if (mirror->key != key)
        *mirror = (struct mirror){.key = key};
    return mirror;
}

struct comparison {
    const char *host;
    bool differs;
};

static bool matches(void *state, const void *data, size_t offset, size_t size) {
    struct comparison *comparison = state;
    comparison->differs = memcmp(comparison->host + offset, data, size) != 0;
    return !comparison->differs;
}

void remember_transfer(const struct call *call, const struct object *memory, size_t offset,
                       const void *host) {
    if (!enabled || !memory || call->record.amount < SMALLEST_TRANSFER)
        return;
    uint64_t samples = digest_of_samples(host, call->record.amount);
    LOCK();
    mirror_of(memory, offset, call->record.amount)->samples = samples;
    UNLOCK();
}

/* Samples pick the suspects. Each is compared in full, until one differs or time runs out. */
void check_transfer(struct call *call, struct object *memory, size_t offset, const void *host,
                    cl_uint waits, const handle *wait_list) {
    size_t size = call->record.amount;
    if (!enabled || !memory || !host || size < SMALLEST_TRANSFER || size > memory->memory.size ||
        offset > memory->memory.size - size)
        return;
    bool is_write = call->record.call == CALL_clEnqueueWriteBuffer;
    uint64_t samples = digest_of_samples(host, size);
    LOCK();
    const struct memory *root = &memory->memory.root->memory;
    struct mirror *mirror = mirror_of(memory, offset, size);
    bool same = mirror->samples == samples && mirror->filled == root->filled &&
                !mirror->differed[is_write] && !changes_unseen(memory);
    call->record.flags |= mirror->launched == root->launched ? 0 : FLAG_EXPOSED;
    mirror->samples = samples;
    mirror->launched = root->launched;
    mirror->filled = root->filled;
    UNLOCK();
    call->record.detail = offset;
    if (same && may_look(call, !mirror->compared[is_write])) {
        struct pause pause = {.call = call, &memory, 1};
        struct comparison comparison = {.host = host};
        bool is_at_rest = pause_begin(&pause, waits, wait_list);
        uint64_t start_ns = now_ns();
        bool is_equal = is_at_rest && read_back(&pause, memory, offset, size, matches, &comparison);
        end_look(start_ns, call);
        if (pause_end(&pause) && (is_equal || comparison.differs)) {
            mirror->compared[is_write] = true;
            mirror->differed[is_write] = !(same = is_equal);
            call->record.flags |= FLAG_CHECKED;
        }
    }
    call->record.flags |= same ? FLAG_NO_EFFECT : 0;
}
