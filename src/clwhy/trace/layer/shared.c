/* Shared virtual memory. Pointers are looked up only for a capture, so launches stay cheap. */
#include "shared.h"

#include "objects.h"
#include "state.h"

_Atomic uint64_t shared_version;

static int by_start(const void *left, const void *right) {
    uintptr_t a = ((const struct allocation *)left)->start;
    uintptr_t b = ((const struct allocation *)right)->start;
    return (a > b) - (a < b);
}

static struct shared *list_allocations(void) {
    size_t count = 0;
    LOCK();
    for (struct object *object = NULL; (object = object_after(object, SHARED_MEMORY));)
        count++;
    struct shared *shared = calloc(1, sizeof *shared + count * sizeof *shared->allocations);
    for (struct object *object = NULL; shared && (object = object_after(object, SHARED_MEMORY));) {
        uintptr_t start = (uintptr_t)object->handle;
        shared->allocations[shared->count++] =
            (struct allocation){start, start + object->memory.size};
    }
    UNLOCK();
    if (shared)
        qsort(shared->allocations, count, sizeof *shared->allocations, by_start);
    return shared;
}

static const struct allocation *allocation_at(const struct shared *shared, uintptr_t address) {
    size_t low = 0, high = shared->count;
    if (!high || address < shared->allocations[0].start)
        return NULL;
    while (high - low > 1) {
        size_t middle = (low + high) / 2;
        *(shared->allocations[middle].start <= address ? &low : &high) = middle;
    }
    return address < shared->allocations[low].end ? &shared->allocations[low] : NULL;
}

bool holds_pointers(struct shared *shared, const void *data, size_t size) {
    uintptr_t word;
    for (size_t at = 0; !shared->has_pointers && at + sizeof word <= size; at += sizeof word) {
        memcpy(&word, (const char *)data + at, sizeof word);
        shared->has_pointers = allocation_at(shared, word) != NULL;
    }
    return shared->has_pointers;
}

/* The root of the argument that points into the same allocation, or else the first free one. */
static struct object *root_for(struct shared *shared, const void *pointer) {
    const struct allocation *whole = allocation_at(shared, (uintptr_t)pointer);
    struct object *root = shared->roots;
    while (whole && root < shared->roots + MOST_OBJECTS - 1 && root->handle &&
           (uintptr_t)root->handle != whole->start)
        root++;
    return whole ? root : NULL;
}

static struct object *view_of(struct shared *shared, unsigned index, const void *pointer) {
    struct object *root = root_for(shared, pointer), *view = &shared->views[index];
    if (!root)
        return NULL;
    const struct allocation *whole = allocation_at(shared, (uintptr_t)pointer);
    /* Any queue may have written to it. */
    *root = (struct object){.handle = (handle)whole->start, .kind = SHARED_MEMORY};
    root->memory = (struct memory){
        .root = root, .size = whole->end - whole->start, .writers = ~0ull, .used = 1};
    *view = *root;
    view->memory.origin = (uintptr_t)pointer - whole->start;
    view->memory.size -= view->memory.origin;
    return view;
}

static bool is_passed(struct shared *shared, const void *pointer) {
    const struct object *root = root_for(shared, pointer);
    return root && root->handle;
}

const char *resolve_shared(struct launch *launch) {
    const struct kernel *kernel = launch->kernel;
    struct shared *shared = launch->shared = list_allocations();
    if (!shared)
        return "failed";
    shared->version = shared_version;
    struct object *buffers[MOST_OBJECTS], **buffer = buffers;
    unsigned buffer_count = launch->count;
    memcpy(buffers, launch->memories, buffer_count * sizeof *buffers);
    launch->count = 0;
    for (cl_uint position = 0; position < kernel->count; position++) {
        const struct argument *argument = &kernel->arguments[position];
        struct object *memory;
        if (argument->kind == VALUE && holds_pointers(shared, argument->value, argument->size))
            return "pointers";
        if (argument->kind == SHARED && launch->count < MOST_OBJECTS)
            memory = view_of(shared, launch->count, argument->object);
        else if (argument->kind == OBJECT && !object_get(argument->object, SAMPLER))
            memory = buffer < buffers + buffer_count ? *buffer++ : NULL;
        else if (argument->kind != SHARED)
            continue;
        else
            return "failed";
        if (!memory || launch->count == MOST_OBJECTS)
            return "arguments";
        launch->memories[launch->count++] = memory;
    }
    for (unsigned at = 0; at < buffer_count; at++) { /* the case would not know that they alias */
        void *host = NULL;
        ASK(clGetMemObjectInfo, buffers[at]->handle, CL_MEM_HOST_PTR, host);
        if (host && is_passed(shared, host))
            return "arguments";
    }
    for (size_t at = 0; at < kernel->indirect_count; at++)
        if (kernel->indirect[at] && !is_passed(shared, kernel->indirect[at]))
            return "indirect";
    return kernel->reaches_system ? "indirect" : NULL;
}
