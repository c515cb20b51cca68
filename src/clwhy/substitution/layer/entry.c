/* Stacks the stages that the plan names. */
#include "entry.h"

#include "counters.h"
#include "platform.h"
#include "spans.h"
#include "stage.h"

static const struct stage *const stages[] = { /* from the driver up */
    &staging, &uploads, &reused_buffers, &reused_builds, &reused_kernels, &substitution};
static bool is_named[COUNT(stages)];

bool layer_rebinds(void) { return !getenv("CLWHY_BENEATH"); } /* else the tracer does */

void layer_prepare(void) {}

static bool is_chosen(const char *name) {
    const char *only = getenv("CLWHY_EXEC_ONLY");
    size_t length = strlen(name);
    for (const char *at = only; at && (at = strstr(at, name)); at++)
        if ((at == only || at[-1] == ',') && (!at[length] || at[length] == ','))
            return true;
    return !only;
}

static bool hand_over(const struct entry *entry) {
    for (size_t at = 0; at < COUNT(stages); at++)
        if (!strcmp(stages[at]->kind, entry->kind))
            return !is_chosen(entry->name) || (is_named[at] = stages[at]->read(entry));
    return !strcmp(entry->kind, "library");
}

bool layer_open(void) {
    static bool is_tried, is_sound;
    if (!is_tried) {
        is_tried = true;
        counters_open();
        is_sound = plan_read(hand_over);
        if (!is_sound)
            fprintf(stderr, "clwhy: %s/plan is missing or damaged, so no fix is used.\n",
                    own_folder);
    }
    return is_sound;
}

static void before_fork(void) { LOCK(); }
static void after_fork(void) { UNLOCK(); }

void layer_start(cl_uint count, void *const *table, void **hooks) {
    (void)count, (void)table;
    struct driver top = driver;
    spans_start(&top);
    for (size_t at = 0; at < COUNT(stages); at++)
        if (is_named[at])
            stages[at]->start(&top);
#define GIVE(slot, result, name, parameters) \
    hooks[slot] = driver.name && top.name != driver.name ? (void *)top.name : NULL;
    HOOKED_CALLS(GIVE) QUERIES(GIVE)
    pthread_atfork(before_fork, after_fork, after_fork);
}

void layer_passes_over(const char *path) { (void)path; }
