/* Starts the tracer, and starts it anew in a forked child. */
#include "entry.h"

#include "checks.h"
#include "log.h"
#include "pauses.h"
#include "python.h"
#include "queues.h"
#include "readbacks.h"
#include "selection.h"
#include "sites.h"
#include "state.h"

#include <dlfcn.h>

static bool started;
static cl_int (*start_beneath)(cl_uint, void *const *, cl_uint *, void *const **);

static void before_fork(void) { LOCK(); }
static void after_fork(void) { UNLOCK(); }

static void in_child(void) {
    UNLOCK();
    if (!started)
        return;
    pthread_cond_init(&resumed, NULL);
    thread = (struct thread){0};
    for (struct queue *queue = all_queues; queue; queue = queue->next)
        queue->head = queue->tail; /* those events are the parent's */
    forget_sites();
    python_restart();
    readbacks_restart();
    selection_restart();
    log_restart();
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(before_fork, after_fork, in_child);
}

bool layer_rebinds(void) { return true; }

/* The exec library goes beneath, so that the trace has the program's own calls. */
void layer_prepare(void) {
    const char *path = getenv("CLWHY_BENEATH");
    void *opened = path && !start_beneath ? dlopen(path, RTLD_NOW) : NULL;
    if (opened)
        start_beneath = dlsym(opened, "clInitLayer");
    find_python();
}

bool layer_open(void) { return (control && !control->ended) || log_open(); }

void layer_start(cl_uint count, void *const *table, void **hooks) {
    void *const *beneath;
    if (start_beneath && start_beneath(count, table, &count, &beneath) == CL_SUCCESS) {
        take_functions(count, beneath);
        memcpy(hooks, beneath, count * sizeof *hooks);
    }
#define GIVE(slot, result, name, parameters) hooks[slot] = driver.name ? hook_##name : NULL;
    HOOKED_CALLS(GIVE)
    pauses_configure();
    checks_configure();
    readbacks_configure();
    selection_configure();
    started = true;
}

void layer_passes_over(const char *path) {
    struct note note;
    if (note_begin(&note, "library")) {
        note_string(&note, "path", path);
        note_end(&note);
    }
}
