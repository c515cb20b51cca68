/* Reads the ELF tables of loaded modules. It allocates nothing, since allocators call dlsym. */
#include "modules.h"

#include "digest.h"
#include "state.h"

#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#if __SIZEOF_POINTER__ == 8
#define SYMBOL_OF ELF64_R_SYM
#else
#define SYMBOL_OF ELF32_R_SYM
#endif

static uint64_t visited[4096]; /* one that another has pushed out is only visited again */

static struct module module_of(const struct dl_phdr_info *info) {
    return (struct module){info->dlpi_addr, info->dlpi_phdr, info->dlpi_phnum, NULL};
}

static const ElfW(Phdr) *segment_at(const struct module *module, uint32_t type, const void *at) {
    for (const ElfW(Phdr) *it = module->segments; it < module->segments + module->count; it++)
        if (it->p_type == type && (uintptr_t)at - module->base - it->p_vaddr < it->p_memsz)
            return it;
    return NULL;
}

bool module_contains(const struct module *module, const void *address) {
    return segment_at(module, PT_LOAD, address) != NULL;
}

/* The linker seals the whole pages of a module's RELRO segment. */
void module_store(const struct module *module, void **place, void *value) {
    uintptr_t size = getpagesize(), page = (uintptr_t)place & -size;
    const ElfW(Phdr) *loaded = segment_at(module, PT_LOAD, place);
    const ElfW(Phdr) *relro = segment_at(module, PT_GNU_RELRO, place);
    bool is_sealed = relro && page + size <= module->base + relro->p_vaddr + relro->p_memsz;
    LOCK();
    if (loaded && loaded->p_flags & PF_W &&
        (!is_sealed || mprotect((void *)page, size, PROT_READ | PROT_WRITE) == 0)) {
        __atomic_store_n(place, value, __ATOMIC_RELEASE);
        if (is_sealed)
            mprotect((void *)page, size, PROT_READ);
    }
    UNLOCK();
}

static uintptr_t dynamic_value(const struct module *module, long tag) {
    for (const ElfW(Phdr) *it = module->segments; it < module->segments + module->count; it++)
        if (it->p_type == PT_DYNAMIC)
            for (const ElfW(Dyn) *at = (void *)(module->base + it->p_vaddr); at->d_tag; at++)
                if (at->d_tag == tag)
                    return at->d_un.d_val;
    return 0;
}

/* The linker adds the base to these, unless the section is read-only. */
static const char *dynamic_address(const struct module *module, long tag) {
    uintptr_t value = dynamic_value(module, tag);
    return (const char *)(value && value < module->base ? module->base + value : value);
}

/* Returns whether there are any. Without a visitor, it only looks. */
static bool visit_imports(const struct module *module, name_filter is_wanted,
                          import_visitor visit) {
    size_t with = sizeof(ElfW(Rela)), without = sizeof(ElfW(Rel));
    const struct {
        long start, size;
        size_t step, unnamed; /* the first entries name no symbol */
    } lists[] = {
        {DT_JMPREL, DT_PLTRELSZ, dynamic_value(module, DT_PLTREL) == DT_RELA ? with : without, 0},
        {DT_RELA, DT_RELASZ, with, dynamic_value(module, DT_RELACOUNT)},
        {DT_REL, DT_RELSZ, without, dynamic_value(module, DT_RELCOUNT)},
    };
    const ElfW(Sym) *symbols = (const void *)dynamic_address(module, DT_SYMTAB);
    const char *names = dynamic_address(module, DT_STRTAB);
    bool found = false;
    for (size_t list = 0; symbols && names && list < COUNT(lists); list++) {
        const char *start = dynamic_address(module, lists[list].start);
        size_t step = lists[list].step, size = start ? dynamic_value(module, lists[list].size) : 0;
        for (size_t at = lists[list].unnamed * step; at < size; at += step) {
            const ElfW(Rel) *entry = (const void *)(start + at);
            const ElfW(Sym) *symbol = &symbols[SYMBOL_OF(entry->r_info)];
            if (symbol->st_shndx != SHN_UNDEF || !is_wanted(names + symbol->st_name))
                continue;
            found = true;
            if (visit)
                visit(module, names + symbol->st_name, (void **)(module->base + entry->r_offset));
        }
    }
    return found;
}

struct search {
    name_filter is_wanted;
    unsigned position, next; /* in the linker's list */
    uint64_t key;
    struct module module;
    char path[PATH_MAX];
};

static int find_importer(struct dl_phdr_info *info, size_t size, void *state) {
    (void)size;
    struct search *search = state;
    /* After an unloading, another module may lie at the same address. */
    uint64_t key = mix(mix(1, (uintptr_t)info->dlpi_phdr), info->dlpi_subs);
    if (search->position++ < search->next || visited[key % COUNT(visited)] == key)
        return 0;
    search->module = module_of(info);
    if (!visit_imports(&search->module, search->is_wanted, NULL)) {
        visited[key % COUNT(visited)] = key;
        return 0;
    }
    search->key = key;
    search->next = search->position;
    snprintf(search->path, sizeof search->path, "%s", info->dlpi_name);
    return 1;
}

static int count_changes(struct dl_phdr_info *info, size_t size, void *changes) {
    (void)size;
    *(size_t *)changes = info->dlpi_adds + info->dlpi_subs;
    return 1;
}

/* Opening a module waits until another thread has finished loading it, and keeps it there. */
void visit_new_imports(name_filter is_wanted, import_visitor visit) {
    static _Atomic size_t settled; /* each dlsym comes here; some programs make thousands */
    size_t changes = 0;
    dl_iterate_phdr(count_changes, &changes);
    if (changes == settled)
        return;
    struct search search = {.is_wanted = is_wanted};
    for (; dl_iterate_phdr(find_importer, &search); search.position = 0) {
        struct link_map *map;
        void *opened = dlopen(search.path[0] ? search.path : NULL, RTLD_LAZY | RTLD_NOLOAD);
        if (!opened) {
            changes = 0;
            continue;
        }
        search.module.opened = opened;
        if (dlinfo(opened, RTLD_DI_LINKMAP, &map) == 0 && map->l_addr == search.module.base)
            visit_imports(&search.module, is_wanted, visit);
        visited[search.key % COUNT(visited)] = search.key;
        dlclose(opened);
    }
    settled = changes;
}

struct text_search {
    const void *address;
    const char *text;
    bool found;
};

static int find_text(struct dl_phdr_info *info, size_t size, void *state) {
    (void)size;
    struct text_search *search = state;
    struct module module = module_of(info);
    if (!module_contains(&module, search->address))
        return 0;
    for (const ElfW(Phdr) *it = module.segments; it < module.segments + module.count; it++)
        if (it->p_type == PT_LOAD && (it->p_flags & (PF_R | PF_W)) == PF_R && !search->found)
            search->found = memmem((void *)(module.base + it->p_vaddr), it->p_filesz, search->text,
                                   strlen(search->text)) != NULL;
    return 1;
}

bool module_holds(const void *address, const char *text) {
    struct text_search search = {address, text, false};
    dl_iterate_phdr(find_text, &search);
    return search.found;
}
