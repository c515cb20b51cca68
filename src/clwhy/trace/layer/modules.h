/* The program and the libraries that are loaded, and the places where they import functions. */
#pragma once
#include <link.h>
#include <stdbool.h>

struct module {
    uintptr_t base;
    const ElfW(Phdr) *segments;
    int count;
    void *opened; /* its handle, during a visit */
};

typedef bool (*name_filter)(const char *name);
typedef void (*import_visitor)(const struct module *module, const char *name, void **place);

/* Of the modules that no earlier call has gone through. */
void visit_new_imports(name_filter is_wanted, import_visitor visit);
bool module_contains(const struct module *module, const void *address);
void module_store(const struct module *module, void **place, void *value);
bool module_holds(const void *address, const char *text); /* the module around that address */
