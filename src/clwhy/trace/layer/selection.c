/* Chooses the launches to capture, in one pass and within a limit on their size.
 *
 * Each kernel's first launch is taken, since it may be the only one. A much larger or much later
 * one replaces it. When room runs out, the kernels that have taken the least time give way.
 */
#include "selection.h"

#include "calls.h"
#include "capture.h"
#include "launch.h"
#include "log.h"
#include "now.h"
#include "objects.h"
#include "pauses.h"
#include "shared.h"
#include "state.h"
#include "timing.h"

#include <inttypes.h>

#define MOST_KEPT 32
#define EAGER_CAPTURES 12 /* of a kernel whose launches fail or are empty */
#define LARGER 4
#define UNBEATABLE (UINT64_MAX / LARGER) /* work-items: keeps the capture that there is */
#define LATER 8
#define EARLY 512 /* launches */
#define FREE_NS (20 * MILLISECOND) /* for later launches; and a hundredth of the kernels' time */
#define COLD_SHARE 50              /* under a fiftieth of the kernels' time */
#define SPARE_BYTES (16 << 20)     /* on the disk, beside as much again as a capture takes */

static const char *const obstacles[] = {
    [NO_OBSTACLE] = "failed", [UNSAFE] = "unsafe", [WAITED] = "waited", [TORN] = "torn"};

static pthread_mutex_t capturing = PTHREAD_MUTEX_INITIALIZER;
static struct code *kept[MOST_KEPT];
static _Atomic int64_t *room; /* in bytes, shared by all the traced processes */
static const char *only;      /* ",digest:launch,...", when an earlier run has chosen */
static uint64_t limit, spent_ns;

void selection_configure(void) {
    const char *given = getenv("CLWHY_CAPTURE_LIMIT");
    limit = given ? strtoull(given, NULL, 10) : 0;
    room = limit ? &control->room : NULL;
    only = getenv("CLWHY_CAPTURE_ONLY");
}

/* A thread of the parent may have held the lock, and the captures are the parent's to drop. */
void selection_restart(void) {
    pthread_mutex_init(&capturing, NULL);
    memset(kept, 0, sizeof kept);
}

static bool is_power_of_two(uint64_t number) { return (number & (number - 1)) == 0; }

/* Its time on the device, with that of the launches still in a queue. */
static double heat_ns(const struct code *code) {
    return code->finished ? (double)code->finished_ns / code->finished * code->launches : 0;
}

static bool is_wanted(const struct launch *launch) {
    const struct code *code = launch->kernel->code;
    if (only) {
        char entry[64];
        snprintf(entry, sizeof entry, ",%" PRIu64 ":%" PRIu64 ",", code->digest, launch->number);
        return strstr(only, entry) != NULL;
    }
    if (!code->capture.launch) /* after a refusal, ask again, in time ever more rarely */
        return !code->refused || is_power_of_two(launch->number) ||
               (code->finished && launch->number <= EARLY && !code->failed);
    if (!code->capture.items)
        return code->captures < EAGER_CAPTURES || is_power_of_two(launch->number);
    if (launch->call.record.amount >= LARGER * code->capture.items)
        return true;
    return launch->number >= LATER * code->capture.launch && launch->number <= EARLY &&
           launch->call.record.amount >= code->capture.items &&
           spent_ns < FREE_NS + total_heat_ns / 100;
}

static void note_refusal(const struct code *code, const char *reason, uint64_t bytes) {
    struct note note;
    if (note_begin(&note, "refusal")) {
        note_number(&note, "kernel", code->id);
        note_string(&note, "reason", reason);
        note_number(&note, "bytes", bytes);
        note_end(&note);
    }
}

static void drop(struct code **place) {
    struct code *code = *place;
    capture_remove(code, code->capture.launch);
    *room += code->capture.bytes;
    code->capture.launch = code->capture.bytes = 0;
    code->refused = code->dropped = true;
    *place = NULL;
}

/* One that was dropped needs a clear lead, or two kernels could take turns for ever. */
static bool gives_way(const struct code *old, const struct code *code) {
    bool is_cold = old->finished && heat_ns(old) * COLD_SHARE < total_heat_ns;
    return old == code || heat_ns(old) * (code->dropped ? 2 : 1) < heat_ns(code) ||
           (is_cold && !code->refused);
}

/* Returns a place, with the bytes claimed. Drops nothing unless that makes enough room. If both
 * fit, the kernel's old capture is still in that place, so that a crash cannot lose both. */
static struct code **make_room(struct code *code, int64_t bytes) {
    for (;;) {
        struct code **free_place = NULL, **coldest = NULL, **own = NULL;
        int64_t possible = *room;
        for (struct code **place = kept; place < kept + MOST_KEPT; place++) {
            if (!*place) {
                free_place = place;
            } else if (gives_way(*place, code)) {
                possible += (*place)->capture.bytes;
                own = *place == code ? place : own;
                coldest = coldest && heat_ns(*coldest) <= heat_ns(*place) ? coldest : place;
            }
        }
        if (possible < bytes || (!free_place && !coldest))
            return NULL;
        if (own || free_place) {
            if ((*room -= bytes) >= 0)
                return own ? own : free_place;
            *room += bytes;
        }
        if (!coldest)
            return NULL;
        if (!own)
            note_refusal(*coldest, "room", (*coldest)->capture.bytes);
        drop(own ? own : coldest);
    }
}

/* A launch that an earlier run chose takes no other's place. */
static struct code **claim_room(struct code **unlisted, int64_t bytes) {
    if ((*room -= bytes) >= 0)
        return unlisted;
    *room += bytes;
    return NULL;
}

static void refuse(struct code *code, const char *reason, uint64_t bytes) {
    if (!code->refused)
        note_refusal(code, reason, bytes);
    code->refused = true;
}

/* A driver may put off the upload of a new buffer's data until its first use. That is the
 * program's cost, so it must not fall into the pause. */
static void place_new_memory(struct launch *launch, struct pause *pause) {
    handle objects[MOST_OBJECTS], queue = launch->call.queue->handle, done;
    cl_uint count = 0;
    for (unsigned at = 0; at < launch->count; at++) {
        const struct memory *root = &launch->memories[at]->memory.root->memory;
        if (!root->used && root->flags & (CL_MEM_COPY_HOST_PTR | CL_MEM_USE_HOST_PTR))
            objects[count++] = launch->memories[at]->memory.root->handle;
    }
    cl_ulong shared = 0;
    ASK(clGetDeviceInfo, launch->call.queue->device, CL_DEVICE_HOST_UNIFIED_MEMORY, shared);
    uint64_t start_ns = now_ns();
    if (!count || shared || !driver.clEnqueueMigrateMemObjects)
        return;
    cl_int status = driver.clEnqueueMigrateMemObjects(queue, count, objects, 0, 0, NULL, &done);
    if (await_own(pause, status, &done))
        log_span(RECORD_PLACEMENT, start_ns, &launch->call);
}

/* It is tried again only now and then, and never in place of a capture that there is. */
static void fail(struct code *code, const char *reason, uint64_t bytes) {
    code->refused = false;
    code->failed = true;
    code->capture.items = UNBEATABLE;
    refuse(code, reason, bytes);
}

static bool learn_time(struct launch *launch) {
    struct pause pause = {.call = &launch->call};
    bool drained = pause_begin(&pause, 0, NULL);
    return pause_end(&pause) && drained;
}

static void capture(struct launch *launch) {
    struct code *code = launch->kernel->code, *unlisted = NULL, **place;
    uint64_t bytes = capture_bytes(launch);
    if (bytes <= limit && !disk_has_room(bytes, bytes + SPARE_BYTES)) { /* the program writes too */
        fail(code, "disk", bytes);
        return;
    }
    place = only ? claim_room(&unlisted, bytes) : make_room(code, bytes);
    if (!place && !only && launch->number == 2 && !code->finished && learn_time(launch))
        place = make_room(code, bytes);
    if (!place) {
        refuse(code, "room", bytes);
        code->capture.items = UNBEATABLE;
        return;
    }
    struct pause pause = {.call = &launch->call, launch->memories, launch->count};
    bool is_at_rest = pause_begin(&pause, launch->waits, launch->wait_list);
    if (is_at_rest)
        place_new_memory(launch, &pause);
    uint64_t start_ns = now_ns();
    bool may_read = is_at_rest && !pause.obstacle;
    if (!may_read)
        pause_end(&pause);
    if (may_read && capture_write(launch, &pause)) {
        if (*place)
            drop(place);
        *place = code;
        code->captures++;
        code->capture.launch = launch->number;
        code->capture.items = launch->call.record.amount;
        code->capture.bytes = bytes;
        launch->call.record.flags |= FLAG_CAPTURED;
    } else {
        capture_remove(code, launch->number);
        *room += bytes;
        bool has_pointers = launch->shared && launch->shared->has_pointers;
        fail(code, has_pointers ? "pointers" : obstacles[pause.obstacle], bytes);
    }
    spent_ns += now_ns() - start_ns;
    log_span(RECORD_PAUSE, start_ns, &launch->call);
}

/* On a copy: the launch itself knows no shared memory. */
static void capture_with_shared(struct launch *launch) {
    struct launch resolved = *launch;
    const char *reason = resolve_shared(&resolved);
    if (reason)
        fail(launch->kernel->code, reason, 0);
    else
        capture(&resolved);
    launch->call = resolved.call;
    free(resolved.shared);
}

void consider_capture(struct launch *launch) {
    if (!room || !is_wanted(launch))
        return;
    enum obstacle obstacle;
    launch->shared = NULL;
    if (!launch->is_known) {
        refuse(launch->kernel->code, "arguments", 0);
    } else if ((obstacle = obstacle_to_pause(&launch->call))) {
        refuse(launch->kernel->code, obstacles[obstacle], 0);
    } else {
        pthread_mutex_lock(&capturing);
        if (is_wanted(launch) && !obstacle_to_pause(&launch->call))
            (launch->kernel->uses_shared ? capture_with_shared : capture)(launch);
        pthread_mutex_unlock(&capturing);
    }
}
