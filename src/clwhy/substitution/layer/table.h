/* What a stage knows of the objects that the program holds. Only adding takes the lock. */
#pragma once
#include "state.h"

/* A row is never freed, only used again, so readers need no lock. */
struct row {
    struct row *next;
    _Atomic(handle) key;
    _Atomic unsigned references;
    void *value;
};

#define TABLE_BITS 14 /* many programs never release their events or kernels */
struct table {
    struct row *_Atomic buckets[1 << TABLE_BITS];
};

static inline size_t bucket_of(handle key) {
    return (uint32_t)((uintptr_t)key >> 4) * 0x9E3779B1u >> (32 - TABLE_BITS);
}

static inline struct row *table_row(struct table *table, handle key) {
    struct row *row = key ? table->buckets[bucket_of(key)] : NULL;
    while (row && row->key != key)
        row = row->next;
    return row;
}

static inline void *table_get(struct table *table, handle key) {
    struct row *row = table_row(table, key);
    return row ? row->value : NULL;
}

bool table_add(struct table *table, handle key, void *value); /* with one reference */
void *table_retain(struct table *table, handle key);          /* its value; NULL if unknown */
/* Its value, if that was the last reference. Call it ahead of the driver's release: after that,
 * another thread may be given the same address. */
void *table_release(struct table *table, handle key);
