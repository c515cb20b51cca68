#include "shelf.h"

#include "ending.h"
#include "table.h"

static struct driver next;
static struct table contexts; /* those that the program holds */
static struct shelf *shelves;

static struct item *unlinked(struct shelf *shelf, struct item **place) {
    struct item *item = *place;
    if (item) {
        *place = item->next;
        shelf->bytes -= item->bytes;
    }
    return item;
}

static struct item *taken(struct shelf *shelf, handle context, const uint64_t *key) {
    LOCK();
    struct item **place = &shelf->oldest;
    while (*place && ((*place)->context != context || (key && (*place)->key != *key)))
        place = &(*place)->next;
    struct item *item = unlinked(shelf, place);
    UNLOCK();
    return item;
}

void *shelf_take(struct shelf *shelf, handle context, uint64_t key) {
    return taken(shelf, context, &key);
}

void shelf_put(struct shelf *shelf, struct item *item, bool as_oldest) {
    if (item->context)
        watch_for_ending();
    LOCK();
    if (!item->context || table_get(&contexts, item->context)) {
        size_t count = 0;
        struct item **place = &shelf->oldest;
        for (; *place && !as_oldest; place = &(*place)->next)
            count++;
        item->next = *place;
        *place = item;
        shelf->bytes += item->bytes;
        item = count < shelf->most ? NULL : unlinked(shelf, &shelf->oldest);
    }
    UNLOCK();
    if (item)
        shelf->discard(item);
}

bool shelf_trim(struct shelf *shelf, uint64_t most_bytes) {
    bool was_over = shelf->bytes > most_bytes;
    while (shelf->bytes > most_bytes) {
        LOCK();
        struct item *item = unlinked(shelf, &shelf->oldest);
        UNLOCK();
        if (item)
            shelf->discard(item);
    }
    return was_over;
}

void shelf_expire(struct shelf *shelf, uint64_t now_ns) {
    for (;;) {
        LOCK();
        bool is_due = shelf->oldest && shelf->oldest->until_ns < now_ns;
        struct item *item = is_due ? unlinked(shelf, &shelf->oldest) : NULL;
        UNLOCK();
        if (!item)
            return;
        shelf->discard(item);
    }
}

void shelf_clear(struct shelf *shelf, handle context) {
    for (struct item *item; (item = taken(shelf, context, NULL));)
        shelf->discard(item);
}

bool shelves_give_up_memory(void) {
    bool had_some = false;
    for (struct shelf *shelf = shelves; shelf; shelf = shelf->next)
        had_some |= shelf_trim(shelf, 0);
    return had_some;
}

static handle held(handle context) {
    if (context)
        table_add(&contexts, context, context);
    return context;
}

static handle create_context(const void *properties, cl_uint count, const handle *devices,
                             void *notify, void *data, cl_int *status) {
    return held(next.clCreateContext(properties, count, devices, notify, data, status));
}

static handle create_from_type(const void *properties, cl_ulong type, void *notify, void *data,
                               cl_int *status) {
    return held(next.clCreateContextFromType(properties, type, notify, data, status));
}

static cl_int retain_context(handle context) {
    table_retain(&contexts, context);
    return next.clRetainContext(context);
}

static cl_int release_context(handle context) {
    if (table_release(&contexts, context) && !is_ending)
        for (struct shelf *shelf = shelves; shelf; shelf = shelf->next)
            shelf_clear(shelf, context);
    return next.clReleaseContext(context);
}

void shelf_open(struct shelf *shelf, struct driver *table) {
    for (const struct shelf *open = shelves; open; open = open->next)
        if (open == shelf)
            return;
    if (!shelves) {
        next = *table;
        table->clCreateContext = create_context;
        table->clCreateContextFromType = create_from_type;
        table->clRetainContext = retain_context;
        table->clReleaseContext = release_context;
    }
    shelf->next = shelves;
    shelves = shelf;
}
