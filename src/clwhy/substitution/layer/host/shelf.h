/* Objects that are kept for another use: only so many, and only while their context is held. */
#pragma once
#include "stage.h"

/* The first member of what a stage keeps. Whoever takes one off its shelf has it alone. */
struct item {
    struct item *next;
    handle context; /* NULL: it belongs to none */
    uint64_t key, bytes;
    uint64_t until_ns; /* for `shelf_expire` */
};

struct shelf {
    void (*discard)(struct item *item);
    size_t most;
    _Atomic uint64_t bytes;
    struct item *oldest;
    struct shelf *next;
};

void shelf_open(struct shelf *shelf, struct driver *table);             /* from a stage's `start` */
void *shelf_take(struct shelf *shelf, handle context, uint64_t key);    /* the oldest; or NULL */
void shelf_put(struct shelf *shelf, struct item *item, bool as_oldest); /* or discards it */
bool shelf_trim(struct shelf *shelf, uint64_t most_bytes); /* false: there was nothing to discard */
void shelf_expire(struct shelf *shelf, uint64_t now_ns);
void shelf_clear(struct shelf *shelf, handle context);
bool shelves_give_up_memory(void); /* false: they had none */
