/* Numbers the places that calls come from.
 *
 * Unwinding costs microseconds, so each stack is unwound once. The layer keeps where its return
 * addresses lay, and knows the stack again by finding them all in place.
 */
#include "sites.h"

#include "digest.h"
#include "log.h"
#include "python.h"
#include "state.h"

#include <dlfcn.h>
#include <link.h>
#include <unistd.h>
#include <unwind.h>

#define FRAMES 16
#define BUCKETS 1024
#define MOST_STACKS 16384

struct stack {
    struct stack *next;
    uint64_t key;
    uint32_t site;
    int count;
    const uintptr_t *floor, *places[FRAMES];
    uintptr_t addresses[FRAMES];
};

static struct stack *stacks[BUCKETS];
static unsigned stack_count;
static struct {
    uint64_t digest;
    uint32_t site;
} sites[2 * MOST_STACKS];
static uint32_t site_count;

void forget_sites(void) {
    if (site_count) {
        memset(stacks, 0, sizeof stacks);
        memset(sites, 0, sizeof sites);
    }
    stack_count = site_count = 0;
}

/* 0 once the table is full. */
static uint32_t site_number(uint64_t digest, bool *is_new) {
    LOCK();
    size_t at = digest % COUNT(sites);
    while (sites[at].site && sites[at].digest != digest)
        at = (at + 1) % COUNT(sites);
    *is_new = !sites[at].site && site_count < MOST_STACKS;
    if (*is_new) {
        sites[at].digest = digest;
        sites[at].site = ++site_count;
    }
    uint32_t site = sites[at].site;
    UNLOCK();
    return site;
}

static uint32_t python_site(void) {
    char file[1024], function[sizeof file];
    int line;
    bool is_new;
    if (!python_line(file, function, sizeof file, &line))
        return 0;
    uint32_t site = site_number(digest_of(line, file, strlen(file)), &is_new);
    struct note note;
    if (is_new && note_begin(&note, "site")) {
        note_number(&note, "id", site);
        note_string(&note, "file", file);
        note_number(&note, "line", line > 0 ? line : 0);
        note_string(&note, "function", function);
        note_end(&note);
    }
    return site;
}

/* A return address lies in the frame that it leaves: at its top on x86, lower on Arm. */
static _Unwind_Reason_Code add_frame(struct _Unwind_Context *context, void *state) {
    struct stack *stack = state;
    uintptr_t address = _Unwind_GetIP(context);
    const uintptr_t *top = (const uintptr_t *)_Unwind_GetCFA(context), *place = top - 1;
    if (top <= stack->floor)
        return _URC_NO_REASON;
    while (place > stack->floor && *place != address)
        place--;
    stack->floor = top;
    if (address && *place == address) {
        stack->places[stack->count] = place;
        stack->addresses[stack->count++] = address;
    }
    return stack->count < FRAMES ? _URC_NO_REASON : _URC_END_OF_STACK;
}

static void note_frames(const struct stack *stack) {
    char program[PATH_MAX] = "";
    struct note note;
    Dl_info own, info;
    dladdr(note_frames, &own);
    if (readlink("/proc/self/exe", program, sizeof program - 1) < 0 || !note_begin(&note, "site"))
        return;
    note_number(&note, "id", stack->site);
    fputs(",\"frames\":[", note.text);
    for (int frame = 0, written = 0; frame < stack->count; frame++) {
        struct link_map *module;
        uintptr_t call = stack->addresses[frame] - 1;
        if (!dladdr1((void *)call, &info, (void **)&module, RTLD_DL_LINKMAP) ||
            info.dli_fbase == own.dli_fbase)
            continue;
        char *library = module->l_name[0] ? realpath(module->l_name, NULL) : NULL;
        fputs(written++ ? ",[" : "[", note.text);
        note_quoted(&note, module->l_name[0] ? library : program);
        fprintf(note.text, ",%zu]", (size_t)(call - module->l_addr));
        free(library);
    }
    fputs("]", note.text);
    note_end(&note);
}

static bool is_current(const struct stack *stack) {
    for (int frame = 0; frame < stack->count; frame++)
        if (*stack->places[frame] != stack->addresses[frame])
            return false;
    return true;
}

__attribute__((noinline)) uint32_t calling_site(void) {
    uint32_t site = python_site();
    if (site)
        return site;
    const uintptr_t *floor = __builtin_frame_address(0);
    uint64_t key = mix(mix(thread.id, (uintptr_t)floor), (uintptr_t)__builtin_return_address(0));
    struct stack **bucket = &stacks[key % BUCKETS];
    struct stack *known = __atomic_load_n(bucket, __ATOMIC_ACQUIRE);
    for (; known; known = known->next)
        if (known->key == key && is_current(known))
            return known->site;

    struct stack found = {.key = key, .floor = floor}, *kept;
    bool is_new;
    _Unwind_Backtrace(add_frame, &found);
    found.site = site_number(digest_of(0, found.addresses, sizeof found.addresses), &is_new);
    if (is_new)
        note_frames(&found);
    LOCK();
    if (stack_count < MOST_STACKS && (kept = malloc(sizeof *kept))) {
        stack_count++;
        found.next = *bucket;
        *kept = found;
        __atomic_store_n(bucket, kept, __ATOMIC_RELEASE);
    }
    UNLOCK();
    return found.site;
}
