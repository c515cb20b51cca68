#include "table.h"

bool table_add(struct table *table, handle key, void *value) {
    struct row *_Atomic *bucket = &table->buckets[bucket_of(key)];
    LOCK();
    struct row *row = table_row(table, key); /* one that was freed unseen makes way */
    for (struct row *other = *bucket; !row && other; other = other->next)
        row = other->key ? NULL : other;
    if (!row && (row = calloc(1, sizeof *row))) {
        row->next = *bucket;
        *bucket = row;
    }
    if (row) {
        row->value = value;
        row->references = 1;
        row->key = key;
    }
    UNLOCK();
    return row;
}

void *table_retain(struct table *table, handle key) {
    struct row *row = table_row(table, key);
    if (row)
        row->references++;
    return row ? row->value : NULL;
}

void *table_release(struct table *table, handle key) {
    struct row *row = table_row(table, key);
    if (!row || --row->references)
        return NULL;
    void *value = row->value;
    row->key = NULL;
    return value;
}
