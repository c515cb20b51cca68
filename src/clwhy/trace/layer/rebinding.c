/* Gets between the program and an OpenCL library that ignores layers.
 *
 * That library stays in its place, since it decides which devices the program sees, and in which
 * order: it may be another vendor's loader, or the driver itself. The program's references to its
 * functions are pointed at the hooks instead, both those that the linker made and those from dlsym.
 */
#include "entry.h"
#include "state.h"

#if defined(__GLIBC__) && defined(__x86_64__)
#define DLSYM_VERSION "GLIBC_2.2.5"
#elif defined(__GLIBC__) && defined(__aarch64__)
#define DLSYM_VERSION "GLIBC_2.17"
#elif defined(__GLIBC__) && defined(__arm__)
#define DLSYM_VERSION "GLIBC_2.4"
#endif

#ifdef DLSYM_VERSION
#include <dlfcn.h>
#include <errno.h>

#include "modules.h"

#define AS_NAME(slot, result, name, parameters) [slot] = #name,
static const char *const names[DISPATCH_SLOTS] = {HOOKED_CALLS(AS_NAME) QUERIES(AS_NAME)};

static void *(*real_dlsym)(void *, const char *);

static struct library {
    void *base;
    void *const *hooks; /* NULL: it is left alone */
} libraries[16];
static _Atomic unsigned library_count;

static int slot_named(const char *name) {
    for (int slot = 0; name[0] == 'c' && name[1] == 'l' && slot < DISPATCH_SLOTS; slot++)
        if (names[slot] && !strcmp(names[slot], name))
            return slot;
    return 0;
}

static bool is_opencl(const char *name) { return slot_named(name) != 0; }

/* A library that is hooked stays open: the hooks call into it. */
static void *const *hooks_for(const Dl_info *info, void *function) {
    void *table[DISPATCH_SLOTS];
    if (module_holds(function, "OPENCL_LAYERS")) /* so does this one */
        return NULL;
    void *opened = dlopen(info->dli_fname, RTLD_LAZY | RTLD_NOLOAD);
    for (int slot = 0; opened && slot < DISPATCH_SLOTS; slot++)
        table[slot] = names[slot] ? real_dlsym(opened, names[slot]) : NULL;
    bool is_loader = module_holds(function, "OpenCL/vendors");
    void *const *hooks = opened ? admit(DISPATCH_SLOTS, table, is_loader, info->dli_fname) : NULL;
    if (opened && !hooks)
        dlclose(opened);
    return hooks;
}

/* No lock is held meanwhile: the linker's is taken here, and constructors run under that. */
static void *in_place_of(void *function, int slot, bool may_admit) {
    Dl_info info, own;
    if (!function || !dladdr(function, &info) || !dladdr(in_place_of, &own) ||
        info.dli_fbase == own.dli_fbase)
        return function;
    unsigned at = 0, count = library_count;
    while (at < count && libraries[at].base != info.dli_fbase)
        at++;
    if (at == count && !may_admit)
        return function;
    void *const *hooks = at < count ? libraries[at].hooks : hooks_for(&info, function);
    LOCK();
    if (at == count && library_count < COUNT(libraries)) {
        libraries[library_count] = (struct library){info.dli_fbase, hooks};
        library_count++;
    }
    UNLOCK();
    return hooks && hooks[slot] ? hooks[slot] : function;
}

/* What the linker would bind at the first call; NULL if that is in doubt. */
static void *looked_up(const struct module *module, const char *name) {
    void *global = real_dlsym(RTLD_DEFAULT, name);
    if (module_contains(module, global)) /* the program's own stub for it */
        return real_dlsym(RTLD_NEXT, name);
    void *own = real_dlsym(module->opened, name);
    return !global ? own : !own || own == global ? global : NULL;
}

static void rebind(const struct module *module, const char *name, void **place) {
    void *function = module_contains(module, *place) ? looked_up(module, name) : *place;
    void *hook = in_place_of(function, slot_named(name), true);
    if (hook != function)
        module_store(module, place, hook);
}

static void rebind_new_modules(void) {
    static __thread __attribute__((tls_model("initial-exec"))) bool is_at_work;
    int error = errno;
    if (is_at_work)
        return;
    is_at_work = true;
    visit_new_imports(is_opencl, rebind);
    is_at_work = false;
    errno = error;
}

static void find_dlsym(void) { real_dlsym = dlvsym(RTLD_NEXT, "dlsym", DLSYM_VERSION); }

__attribute__((constructor)) static void rebind_program(void) {
    find_dlsym();
    if (layer_rebinds())
        rebind_new_modules();
    dlerror();
}

/* A driver that is asked for these is being set up behind a loader. */
static bool is_asked_by_loaders(int slot) {
    return slot < CALL_clCreateContext || slot == CALL_clGetExtensionFunctionAddress ||
           slot == CALL_clGetExtensionFunctionAddressForPlatform;
}

/* A module that was opened later is asked for its entry point before it runs. */
__attribute__((noinline)) static void *hooked(void *opened, const char *name) {
    rebind_new_modules();
    int slot = slot_named(name);
    void *function = slot ? real_dlsym(opened, name) : NULL;
    void *hook = in_place_of(function, slot, !is_asked_by_loaders(slot));
    dlerror();
    return hook == function ? NULL : hook;
}

/* It must end in a jump, since the answer for RTLD_NEXT depends on who called. */
EXPORTED void *seen_dlsym(void *, const char *) __asm__("dlsym");

void *seen_dlsym(void *opened, const char *name) {
    if (!real_dlsym)
        find_dlsym();
    void *hook = NULL;
    if (opened != RTLD_NEXT && (opened != RTLD_DEFAULT || is_opencl(name)))
        hook = hooked(opened, name);
    return hook ? hook : real_dlsym(opened, name);
}
#endif
