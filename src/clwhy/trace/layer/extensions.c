/* Calls through a pointer pass no layer, so the program is given pointers to the hooks. */
#include "extensions.h"

#include "log.h"
#include "state.h"
#include "timing.h"

#define DRIVERS 4 /* each has its own function, and so needs its own way in */

#define WAY_IN(at, result, name, parameters, ...) \
    static result name##_##at parameters { return hook_##name(name##_of[at], __VA_ARGS__); }
#define WAYS_IN(number, result, name, ...) \
    static void *name##_of[DRIVERS]; \
    WAY_IN(0, result, name, __VA_ARGS__) WAY_IN(1, result, name, __VA_ARGS__) \
    WAY_IN(2, result, name, __VA_ARGS__) WAY_IN(3, result, name, __VA_ARGS__)
EXTENSION_CALLS(WAYS_IN)

#define AS_ROW(number, result, name, ...) \
    {#name, name##_of, {name##_0, name##_1, name##_2, name##_3}},
static const struct followed {
    const char *name;
    void **functions, *ways_in[DRIVERS];
} followed[] = {EXTENSION_CALLS(AS_ROW)};

static void *way_in(const struct followed *row, void *function) {
    void *found = NULL;
    LOCK();
    for (int at = 0; !found && at < DRIVERS; at++) {
        if (!row->functions[at] || row->functions[at] == function) {
            row->functions[at] = function;
            found = row->ways_in[at];
        }
    }
    UNLOCK();
    return found;
}

/* Some drivers also hand out the core functions. */
static void *hook_named(const char *wanted, void *function) {
#define IF_NAMED(slot, result, name, parameters) \
    if (driver.name && !strcmp(wanted, #name) && !strstr(#name, "clGet")) \
        return hook_##name;
    HOOKED_CALLS(IF_NAMED)
    for (size_t at = 0; at < COUNT(followed); at++)
        if (!strcmp(wanted, followed[at].name))
            return way_in(&followed[at], function);
    return NULL;
}

static bool does_work(const char *name) {
    static const char *const working[] = {"clEnqueue", "clImport", "MemAlloc", "SVM", "MemPointer"};
    bool does = false;
    for (size_t at = 0; at < COUNT(working); at++)
        does |= strstr(name, working[at]) != NULL;
    return does && !strstr(name, "clCommand"); /* those only record */
}

static void *offered(const char *name, void *function) {
    static _Atomic bool told;
    struct note note;
    void *hook = function && name ? hook_named(name, function) : NULL;
    if (hook || !function || !name || !does_work(name))
        return hook ? hook : function;
    has_unseen_memory = true;
    if (!atomic_exchange(&told, true) && note_begin(&note, "extension")) {
        note_string(&note, "name", name);
        note_end(&note);
    }
    return function;
}

void *hook_clGetExtensionFunctionAddress(const char *name) {
    return offered(name, driver.clGetExtensionFunctionAddress(name));
}

void *hook_clGetExtensionFunctionAddressForPlatform(handle platform, const char *name) {
    return offered(name, driver.clGetExtensionFunctionAddressForPlatform(platform, name));
}

/* The body of a hook for a command on unified shared memory. */
#define MOVES(name, blocking, ...) \
    struct call call; \
    has_unseen_memory = true; \
    command_prepare(&call, CALL_##name, queue, blocking, waits); \
    call.record.amount = size; \
    event = command_start(&call, event); \
    return command_end(&call, function(queue, __VA_ARGS__, size, waits, wait_list, event), NULL)

cl_int hook_clEnqueueMemcpyINTEL(type_of_clEnqueueMemcpyINTEL function, handle queue,
                                 cl_uint blocking, void *to, const void *from, size_t size,
                                 EVENTS) {
    MOVES(clEnqueueMemcpyINTEL, blocking, blocking, to, from);
}

cl_int hook_clEnqueueMemFillINTEL(type_of_clEnqueueMemFillINTEL function, handle queue, void *to,
                                  const void *pattern, size_t pattern_size, size_t size, EVENTS) {
    MOVES(clEnqueueMemFillINTEL, false, to, pattern, pattern_size);
}
