/* What the OpenCL loader calls to put a layer between the program and the driver. */
#include "entry.h"

static void *hooks[DISPATCH_SLOTS], *later_hooks[DISPATCH_SLOTS]; /* the loader fills the gaps */
static void *served; /* a function of the first library that was admitted */

/* The layer itself calls functions of OpenCL 1.0 without asking whether they are there. */
static bool is_whole(cl_uint count, void *const *table) {
    bool whole = true;
#define NEED(slot, result, name, parameters) \
    whole &= slot > CALL_clEnqueueMarker || (slot < count && table[slot]);
    HOOKED_CALLS(NEED) QUERIES(NEED)
    return whole;
}

void take_functions(cl_uint count, void *const *table) {
#define TAKE(slot, result, name, parameters) \
    if (slot < count && table[slot]) \
        driver.name = table[slot];
    HOOKED_CALLS(TAKE) QUERIES(TAKE)
}

static void start(cl_uint count, void *const *table) {
    take_functions(count, table);
    layer_start(count, table, hooks);
    /* Every object leads to its own driver, so the first loader serves a second one's calls too,
     * except where a loader picks or checks the platform. */
    memcpy(later_hooks, hooks, sizeof hooks);
    later_hooks[CALL_clCreateContext] = later_hooks[CALL_clCreateContextFromType] = NULL;
    later_hooks[CALL_clGetExtensionFunctionAddress] = NULL;
    later_hooks[CALL_clGetExtensionFunctionAddressForPlatform] = NULL;
    served = table[CALL_clFinish];
}

void *const *admit(cl_uint count, void *const *table, bool is_loader, const char *path) {
    void *const *given = NULL;
    layer_prepare();
    LOCK();
    bool is_open = served || layer_open();
    if (is_open && !served && (is_loader || is_whole(count, table))) {
        has_loader = is_loader;
        start(count, table);
        given = hooks;
    } else if (served && table[CALL_clFinish] == served) {
        given = hooks;
    } else if (served && has_loader && is_loader) {
        given = later_hooks;
    }
    UNLOCK();
    if (is_open && !given)
        layer_passes_over(path);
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
