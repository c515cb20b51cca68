/* The stage that runs fixed kernels in place of the program's. */
#include "../fusion/fusion.h"
#include "../fusion/held.h"
#include "below.h"
#include "kernels.h"
#include "launches.h"
#include "programs.h"
#include "samples.h"
#include "stage.h"
#include "views.h"

#define NVIDIA_ILLEGAL_ACCESS -9999

struct driver below, above;

/* A kernel that crashes on a GPU shows only in the status of the next wait. */
static cl_int watched(cl_int status) {
    if (status == CL_OUT_OF_RESOURCES || status == CL_INVALID_COMMAND_QUEUE ||
        status == NVIDIA_ILLEGAL_ACCESS)
        for (const struct fix *fix = fixes; fix; fix = fix->next)
            count_up(counter_for(fix->entry->name, "faults", ""), *fix->substituted > 0);
    return status;
}

static cl_int finish(handle queue) { return watched(below.clFinish(queue)); }

static cl_int wait_for_events(cl_uint count, const handle *events) {
    return watched(below.clWaitForEvents(count, events));
}

static cl_int read_buffer(handle queue, handle buffer, cl_uint blocks, size_t offset, size_t size,
                          void *to, EVENTS) {
    return watched(below.clEnqueueReadBuffer(queue, buffer, blocks, offset, size, to, waits,
                                             wait_list, event));
}

static void start(struct driver *table) {
    bool has_views = false, has_scratch = false, has_fusions = false, has_checks = false;
    for (const struct fix *fix = fixes; fix; fix = fix->next) {
        has_views |= fix->view_count > 0;
        has_scratch |= fix->scratch_count > 0;
        has_fusions |= fix->fusion != NULL;
        has_checks |= fix->is_checked;
    }
    below = *table;
    loads_start(table);
    programs_start(table);
    kernels_start(table);
    arguments_start(table);
    launches_start(table);
    if (has_views)
        views_start(table);
    if (has_scratch)
        scratch_start(table);
    if (has_checks)
        samples_start(table);
    if (log_folder) {
        table->clFinish = finish;
        table->clWaitForEvents = wait_for_events;
        table->clEnqueueReadBuffer = read_buffer;
    }
    if (has_fusions)
        fusions_start(table);
    above = *table;
}

static bool take_entry(const struct entry *entry) {
    struct fix *fix = fix_added();
    return fix && fix_read(fix, entry) && (!plan_word(entry, "member") || fusion_read(fix));
}

const struct stage substitution = {"kernel", take_entry, start};
