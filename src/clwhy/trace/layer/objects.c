/* The objects that the program holds. Events are left to the reader. */
#include "objects.h"

#include "calls.h"
#include "digest.h"
#include "state.h"

#define BUCKETS 16384

static struct object *buckets[BUCKETS];
static uint64_t serials;
_Atomic bool has_unseen_memory;

static struct object **link_to(handle wanted, enum kind kind) {
    struct object **link = &buckets[mix(0, (uintptr_t)wanted) % BUCKETS];
    while (*link && ((*link)->handle != wanted || (*link)->kind != kind))
        link = &(*link)->next;
    return link;
}

struct object *object_find(handle wanted, enum kind kind) { return *link_to(wanted, kind); }

/* Goes through all of a kind, from NULL to NULL. */
struct object *object_after(const struct object *object, enum kind kind) {
    size_t bucket = object ? mix(0, (uintptr_t)object->handle) % BUCKETS : 0;
    struct object *next = object ? object->next : buckets[0];
    while (next ? next->kind != kind : ++bucket < BUCKETS)
        next = next ? next->next : buckets[bucket];
    return next;
}

struct object *object_get(handle wanted, enum kind kind) {
    LOCK();
    struct object *object = object_find(wanted, kind);
    UNLOCK();
    return object;
}

struct object *object_created(struct call *call, handle made, enum kind kind) {
    call_returned(call);
    struct object *object = made ? calloc(1, sizeof *object) : NULL;
    if (!object)
        return NULL;
    *object = (struct object){.handle = made, .kind = kind, .references = 1};
    LOCK();
    call->record.subject = object->serial = ++serials;
    struct object **link = link_to(made, kind);
    object->next = *link ? (*link)->next : NULL; /* one that was freed unseen makes way */
    *link = object;
    UNLOCK();
    return object;
}

static void destroy(struct object *object) {
    if (object->kind == MEMORY && object->memory.root && object->memory.root != object) {
        struct object *root = object->memory.root;
        if (--root->parts == 0 && root->references == 0)
            free(root);
    } else if (object->kind == PROGRAM) {
        free(object->program.options);
    } else if (object->kind == KERNEL) {
        for (cl_uint position = 0; position < object->kernel.count; position++)
            free(object->kernel.arguments[position].value);
        free(object->kernel.arguments);
        free(object->kernel.indirect);
    } else if (object->kind == QUEUE && object->queue) {
        object->queue->handle = NULL;
    }
    if (object->parts == 0)
        free(object);
}

/* Before the driver's release: after it, another thread may be given the same address. */
void object_released(struct call *call, handle released, enum kind kind) {
    LOCK();
    struct object **link = link_to(released, kind), *object = *link;
    if (object) {
        call->record.subject = object->serial;
        if (--object->references == 0) {
            call->record.flags |= FLAG_LAST;
            if (kind == MEMORY && !has_unseen_memory && !object->parts)
                call->record.detail = object->memory.used;
            *link = object->next;
            destroy(object);
        }
    }
    UNLOCK();
}
