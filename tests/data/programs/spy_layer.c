/* A layer that lies beneath the exec library, and writes what reaches the driver to stderr.
 *
 * SPY_DRY makes it drop each launch, and SPY_REFUSE those of the kernel with that name. With
 * SPY_TIMES it writes those of the first launches' events. With SPY_FAULT each clFinish fails.
 * With SPY_CALL_BACK, an event's callback comes from within the next launch. With SPY_SHUT_DOWN,
 * a command after its exit handler aborts. With SPY_CLONES, so does a clone of a kernel whose first
 * argument has been released.
 */
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "../../../src/clwhy/trace/layer/opencl.h"

static struct driver next;
static void *hooks[DISPATCH_SLOTS];
static atomic_int held, builds, settings, buffers, event_count;
static handle events[8];

static event_callback due;
static void *due_data;
static int is_shut_down;

static void shut_down(void) { is_shut_down = 1; }

static cl_int set_callback(handle event, cl_int when, event_callback call, void *data) {
    if (!getenv("SPY_CALL_BACK"))
        return next.clSetEventCallback(event, when, call, data);
    return due = call, due_data = data, next.clWaitForEvents(1, &event);
}

static int listed(char *to, sizes all, cl_uint count) {
    int length = sprintf(to, " ");
    for (cl_uint at = 0; all && at < count; at++)
        length += sprintf(to + length, "%zu,", all[at]);
    return length;
}

static cl_int launch(handle queue, handle kernel, cl_uint count, sizes offset, sizes global,
                     sizes local, EVENTS) {
    char name[99], text[300], *end = text;
    event_callback call = due;
    if (is_shut_down)
        abort();
    if (call)
        due = NULL, call(NULL, CL_COMPLETE, due_data);
    next.clGetKernelInfo(kernel, CL_KERNEL_FUNCTION_NAME, sizeof name, name, NULL);
    end += listed(end, global, count);
    end += listed(end, local, count);
    listed(end, offset, count);
    fprintf(stderr, "launch %s%s\n", name, text);
    if (getenv("SPY_REFUSE") && !strcmp(getenv("SPY_REFUSE"), name))
        return CL_OUT_OF_RESOURCES;
    if (getenv("SPY_DRY"))
        return next.clEnqueueMarkerWithWaitList(queue, waits, wait_list, event);
    cl_int status = next.clEnqueueNDRangeKernel(queue, kernel, count, offset, global, local, waits,
                                                wait_list, event);
    if (getenv("SPY_TIMES") && event && !status && event_count < 8)
        next.clRetainEvent(events[event_count++] = *event);
    return status;
}

/* With SPY_FLAKY, one in so many of the transfers that do not block is refused. */
#define TRANSFER(name) \
    static cl_int spy_##name(handle queue, handle buffer, cl_uint blocks, size_t offset, \
                             size_t size, void *host, EVENTS) { \
        static atomic_int calls; \
        if (!blocks && getenv("SPY_FLAKY") && ++calls % atoi(getenv("SPY_FLAKY")) == 0) \
            return CL_OUT_OF_RESOURCES; \
        return next.name(queue, buffer, blocks, offset, size, host, waits, wait_list, event); \
    }
TRANSFER(clEnqueueReadBuffer) TRANSFER(clEnqueueWriteBuffer)

static cl_int release_context(handle context) {
    for (int at = 0; at < event_count; at++) {
        unsigned long long start = 0, end = 0;
        next.clGetEventProfilingInfo(events[at], CL_PROFILING_COMMAND_START, 8, &start, NULL);
        next.clGetEventProfilingInfo(events[at], CL_PROFILING_COMMAND_END, 8, &end, NULL);
        fprintf(stderr, "times %llu %llu\n", start, end);
    }
    return next.clReleaseContext(context);
}

static cl_int finish(handle queue) {
    cl_int status = next.clFinish(queue);
    return getenv("SPY_FAULT") ? CL_OUT_OF_RESOURCES : status;
}

static cl_int build(handle program, cl_uint count, const handle *devices, const char *options,
                    void *notify, void *data) {
    builds++;
    return next.clBuildProgram(program, count, devices, options, notify, data);
}

#define WORDS(X) X a, X b, X c, X d, X e, X f, X g, X h, X i
#define CALL(name) ((void *(*)(WORDS(void *)))next.name)(WORDS())
#define MAKERS(X) \
    X(clCreateProgramWithSource) X(clCreateProgramWithBinary) X(clLinkProgram) \
    X(clCreateKernel) X(clCloneKernel) X(clCreateBuffer) X(clCreateSubBuffer) X(clCreateImage) \
    X(clCreateCommandQueue)
#define RETAINERS(X) X(clRetainProgram) X(clRetainKernel) X(clRetainMemObject) X(clRetainCommandQueue)
#define RELEASERS(X) \
    X(clReleaseProgram) X(clReleaseKernel) X(clReleaseMemObject) X(clReleaseCommandQueue)
static struct { handle kernel, first; int is_gone; } set[64]; /* the latest counts */
static int set_count, watches_clones;

static void watch_clones(const char *name, handle given) {
    for (int at = set_count; at--;)
        if (!strcmp(name, "clReleaseMemObject"))
            set[at].is_gone |= set[at].first == given;
        else if (!strcmp(name, "clReleaseKernel") && set[at].kernel == given)
            set[at].kernel = NULL;
        else if (!strcmp(name, "clCloneKernel") && set[at].kernel == given)
            return set[at].is_gone ? abort() : (void)0;
}

#define MAKER(name) \
    static void *spy_##name(WORDS(void *)) { \
        watch_clones(#name, a); \
        void *made = CALL(name); \
        buffers += !strcmp(#name, "clCreateBuffer"); \
        return held += made != NULL, made; \
    }
#define RETAINER(name) static void *spy_##name(WORDS(void *)) { return held++, CALL(name); }
#define RELEASER(name) \
    static void *spy_##name(WORDS(void *)) { return held--, watch_clones(#name, a), CALL(name); }
MAKERS(MAKER) RETAINERS(RETAINER) RELEASERS(RELEASER)

#define COMMANDS(X) X(clEnqueueFillBuffer) X(clEnqueueMarkerWithWaitList) X(clEnqueueUnmapMemObject)
#define COMMAND(name) \
    static void *spy_##name(WORDS(void *)) { return is_shut_down ? abort(), NULL : CALL(name); }
COMMANDS(COMMAND)

static void *spy_clSetKernelArg(WORDS(void *)) {
    if (watches_clones && !(cl_uint)(size_t)b)
        set[set_count].kernel = a, set[set_count++].first = *(handle *)d;
    return settings++, CALL(clSetKernelArg);
}

__attribute__((destructor)) static void sum_up(void) {
    fprintf(stderr, "totals %d %d %d %d\n", held, builds, settings, buffers);
}

cl_int clGetLayerInfo(QUERY) {
    if (what == CL_LAYER_API_VERSION && value)
        *(cl_uint *)value = CL_LAYER_API_VERSION_100;
    return what == CL_LAYER_API_VERSION ? CL_SUCCESS : CL_INVALID_VALUE;
}

cl_int clInitLayer(cl_uint count, void *const *table, cl_uint *count_out, void *const **out) {
#define TAKE(slot, result, name, parameters) next.name = slot < count ? table[slot] : NULL;
#define GIVE(name) hooks[CALL_##name] = spy_##name;
    HOOKED_CALLS(TAKE) QUERIES(TAKE)
    MAKERS(GIVE) RETAINERS(GIVE) RELEASERS(GIVE) GIVE(clSetKernelArg) COMMANDS(GIVE)
    watches_clones = !!getenv("SPY_CLONES");
    if (getenv("SPY_SHUT_DOWN"))
        atexit(shut_down);
    GIVE(clEnqueueReadBuffer) GIVE(clEnqueueWriteBuffer)
    hooks[CALL_clSetEventCallback] = set_callback;
    hooks[CALL_clEnqueueNDRangeKernel] = launch;
    hooks[CALL_clReleaseContext] = release_context;
    hooks[CALL_clFinish] = finish;
    hooks[CALL_clBuildProgram] = build;
    *count_out = count < DISPATCH_SLOTS ? count : DISPATCH_SLOTS;
    *out = hooks;
    return CL_SUCCESS;
}

cl_int clInitLayerWithProperties(cl_uint count, void *const *table, cl_uint *count_out,
                                 void *const **out, const void *properties) {
    return clInitLayer(count, table, count_out, out);
}

cl_int clDeinitLayer(void) { return CL_SUCCESS; }
