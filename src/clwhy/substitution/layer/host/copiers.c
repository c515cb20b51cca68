/* Whoever is awake takes the next chunk, so a copy never waits for a thread to start. */
#include "copiers.h"

#include "now.h"
#include "platform.h"

#define MOST_HELPERS 3
#define CHUNK_BYTES (128 << 10)
#define AWAKE_NS 150000 /* longer than a piece takes to cross the bus */
#define ASLEEP_S 1

static pthread_mutex_t resting = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t woken = PTHREAD_COND_INITIALIZER;
static unsigned helpers;

static atomic_bool is_taken;
static struct {
    char *to;
    const char *from;
    size_t size;
} job; /* it stands while a chunk is undone */
static _Atomic size_t unclaimed, undone;

static bool copy_chunk(void) {
    size_t left = unclaimed;
    while (left && !atomic_compare_exchange_weak(&unclaimed, &left, left - 1))
        continue;
    if (!left)
        return false;
    size_t at = (left - 1) * CHUNK_BYTES;
    memcpy(job.to + at, job.from + at, job.size - at < CHUNK_BYTES ? job.size - at : CHUNK_BYTES);
    undone--;
    return true;
}

static void *help(void *unused) {
    for (bool is_needed = true; is_needed;) {
        for (uint64_t since_ns = now_ns(); now_ns() - since_ns < AWAKE_NS;)
            while (copy_chunk())
                since_ns = now_ns();
        struct timespec until;
        timespec_get(&until, TIME_UTC);
        until.tv_sec += ASLEEP_S;
        pthread_mutex_lock(&resting);
        is_needed = unclaimed || !pthread_cond_timedwait(&woken, &resting, &until);
        helpers -= !is_needed;
        pthread_mutex_unlock(&resting);
    }
    return unused;
}

static void forget_helpers(void) {
    pthread_mutex_init(&resting, NULL);
    pthread_cond_init(&woken, NULL);
    helpers = unclaimed = is_taken = 0;
}

static unsigned wanted;

static void set_up(void) {
    unsigned others = usable_cores() - 1;
    wanted = others < MOST_HELPERS ? others : MOST_HELPERS;
    pthread_atfork(NULL, NULL, forget_helpers);
}

void copiers_wake(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, set_up);
    pthread_mutex_lock(&resting);
    while (helpers < wanted && start_thread(help))
        helpers++;
    pthread_mutex_unlock(&resting);
    pthread_cond_broadcast(&woken);
}

void copy_together(void *to, const void *from, size_t size) {
    if (atomic_exchange(&is_taken, true)) {
        memcpy(to, from, size);
        return;
    }
    job.to = to, job.from = from, job.size = size;
    unclaimed = undone = (size + CHUNK_BYTES - 1) / CHUNK_BYTES;
    copiers_wake();
    while (copy_chunk())
        continue;
    for (uint64_t since_ns = now_ns(); undone;)
        if (now_ns() - since_ns > AWAKE_NS) /* a helper has lost its core */
            rest(AWAKE_NS / 4);
    is_taken = false;
}
