/* What the OpenCL loader calls to put the layer between the program and the driver. */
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

static void *hooks[DISPATCH_SLOTS], *later_hooks[DISPATCH_SLOTS]; /* the loader fills the gaps */
static bool started;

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

/* The layer itself calls functions of OpenCL 1.0 without asking whether they are there. */
static bool is_whole(cl_uint count, void *const *table) {
    bool whole = true;
#define NEED(slot, result, name, parameters) \
    whole &= slot > CALL_clEnqueueMarker || (slot < count && table[slot]);
    HOOKED_CALLS(NEED) QUERIES(NEED)
    return whole;
}

static void start(cl_uint count, void *const *table) {
#define TAKE(slot, result, name, parameters) driver.name = slot < count ? table[slot] : NULL;
#define GIVE(slot, result, name, parameters) hooks[slot] = driver.name ? hook_##name : NULL;
    HOOKED_CALLS(TAKE) QUERIES(TAKE) HOOKED_CALLS(GIVE)
    /* Every object leads to its own driver, so the first loader serves a second one's calls too,
     * except where a loader picks or checks the platform. */
    memcpy(later_hooks, hooks, sizeof hooks);
    later_hooks[CALL_clCreateContext] = later_hooks[CALL_clCreateContextFromType] = NULL;
    later_hooks[CALL_clGetExtensionFunctionAddress] = NULL;
    later_hooks[CALL_clGetExtensionFunctionAddressForPlatform] = NULL;
    pauses_configure();
    checks_configure();
    readbacks_configure();
    selection_configure();
    started = true;
}

void *const *admit(cl_uint count, void *const *table, bool is_loader, const char *path) {
    void *const *given = NULL;
    struct note note;
    find_python();
    LOCK();
    bool is_logging = started || (control && !control->ended) || log_open();
    if (is_logging && !started && (is_loader || is_whole(count, table))) {
        has_loader = is_loader;
        start(count, table);
        given = hooks;
    } else if (started && table[CALL_clFinish] == driver.clFinish) {
        given = hooks;
    } else if (started && has_loader && is_loader) {
        given = later_hooks;
    }
    UNLOCK();
    if (is_logging && !given && note_begin(&note, "library")) {
        note_string(&note, "path", path);
        note_end(&note);
    }
    return given;
}

EXPORTED cl_int clGetLayerInfo(QUERY) {
    static const cl_uint version = CL_LAYER_API_VERSION_100;
    static const char name[] = "clwhy";
    size_t needed = what == CL_LAYER_NAME ? sizeof name : sizeof version;
    if ((what != CL_LAYER_NAME && what != CL_LAYER_API_VERSION) || (value && size < needed))
        return CL_INVALID_VALUE;
    if (value)
        memcpy(value, what == CL_LAYER_NAME ? (const void *)name : &version, needed);
    if (size_out)
        *size_out = needed;
    return CL_SUCCESS;
}

EXPORTED cl_int clInitLayer(cl_uint count, void *const *table, cl_uint *count_out,
                            void *const **out) {
    if (!table || !count_out || !out || count <= CALL_clFinish ||
        !(*out = admit(count, table, true, "a second loader")))
        return CL_INVALID_VALUE;
    *count_out = count < DISPATCH_SLOTS ? count : DISPATCH_SLOTS;
    return CL_SUCCESS;
}

EXPORTED cl_int clInitLayerWithProperties(cl_uint count, void *const *table, cl_uint *count_out,
                                          void *const **out, const void *properties) {
    (void)properties;
    return clInitLayer(count, table, count_out, out);
}

EXPORTED cl_int clDeinitLayer(void) { return CL_SUCCESS; }
